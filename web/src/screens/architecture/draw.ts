import { c4 } from "@mermaid-js/diagram-c4";
import mermaid from "@mermaid-js/mermaid-base";

const registered = mermaid.registerPlugins([c4]);

export async function draw(text: string, dark: boolean) {
  await registered;
  mermaid.initialize({ securityLevel: "strict", theme: dark ? "dark" : "default" });
  const { svg, width, height } = await mermaid.render("diagram", text);
  return { src: `data:image/svg+xml,${encodeURIComponent(svg)}`, width, height };
}
