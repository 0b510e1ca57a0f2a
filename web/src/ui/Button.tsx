import type { LucideIcon } from "lucide-react";
import type { ComponentProps } from "react";
import { useAttempt } from "@/api/writing";
import { toastRefusal } from "./Toasts";

export interface ButtonProps extends ComponentProps<"button"> {
  look?: "plain" | "primary" | "quiet" | "danger";
  icon?: LucideIcon;
  /** It stays focusable while it works, which a disabled button would not. */
  busy?: boolean;
}

export function Button({ look = "plain", icon: Icon, busy, children, onClick, ...rest }: ButtonProps) {
  return (
    <button
      type="button"
      title={rest["aria-label"]}
      {...rest}
      className={`button ${look} ${children ? "" : "icon-only"} ${rest.className ?? ""}`}
      aria-busy={busy || undefined}
      onClick={busy ? (event) => event.preventDefault() : onClick}
    >
      {Icon && <Icon />}
      {children}
    </button>
  );
}

/** A button that asks the server for something, and shows the sentence of a refusal. */
export function Action({ run, ...rest }: ButtonProps & { run: () => unknown }) {
  const { busy, attempt } = useAttempt(toastRefusal);
  // The second click of a double click could land on the card that has taken this one's place.
  return <Button {...rest} busy={busy} onClick={({ detail }) => detail < 2 && attempt(run)} />;
}
