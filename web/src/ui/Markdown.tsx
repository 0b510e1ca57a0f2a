import ReactMarkdown, { type Components } from "react-markdown";
import gfm from "remark-gfm";

// HTML in the text stays text. An image is never fetched, and a link tells its target nothing.
const COMPONENTS: Components = {
  img: ({ alt }) => <span className="muted">[image: {alt}]</span>,
  a: ({ href, children }) => (
    <a href={href} title={href} target="_blank" rel="noreferrer">
      {children}
    </a>
  ),
  input: ({ checked }) => <span>{checked ? "☑" : "☐"}</span>,
  pre: ({ children }) => <pre tabIndex={0}>{children}</pre>,
  table: ({ children }) => <table tabIndex={0}>{children}</table>,
  h1: "h3",
  h2: "h3",
  h4: "h3",
};
const PLUGINS = [gfm];

export default function Markdown({ text }: { text: string }) {
  return (
    <ReactMarkdown remarkPlugins={PLUGINS} components={COMPONENTS}>
      {text}
    </ReactMarkdown>
  );
}
