import "@fontsource-variable/inter/wght.css";
import "./styles/index.css";
import { CSPProvider } from "@base-ui/react/csp-provider";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { App } from "./shell/App";
import { Toasts } from "./ui/Toasts";

createRoot(document.getElementById("root") as HTMLElement).render(
  <StrictMode>
    <CSPProvider disableStyleElements>
      <App />
      <Toasts />
    </CSPProvider>
  </StrictMode>,
);
