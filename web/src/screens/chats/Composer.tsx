import { type KeyboardEvent, type ReactNode, useState } from "react";
import { useLocation } from "wouter";
import { useAttempt } from "@/api/writing";
import { Button } from "@/ui/Button";
import { Problem } from "@/ui/States";

interface ComposerProps {
  label: string;
  action: string;
  send(text: string): unknown;
  /** More controls, beside the button. */
  children?: ReactNode;
}

const hasKeyboard = matchMedia("(pointer: fine)");
// What was typed outlasts a look at another screen.
const unsent = new Map<string, string>();

export function Composer({ label, action, send, children }: ComposerProps) {
  const [path] = useLocation();
  const [text, show] = useState(unsent.get(path) ?? "");
  const { busy, error, attempt } = useAttempt();

  function type(typed: string) {
    unsent.set(path, typed);
    show(typed);
  }

  async function submit() {
    if (busy || !text.trim()) return;
    type("");
    if (!(await attempt(() => send(text.trim())))) type(text + unsent.get(path));
  }

  function pressed(event: KeyboardEvent) {
    if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing || !hasKeyboard.matches)
      return;
    event.preventDefault();
    void submit();
  }

  return (
    <div className="stack tight">
      {error && <Problem error={error} />}
      <div className="card composer">
        <textarea
          aria-label={label}
          placeholder={label}
          value={text}
          onChange={(event) => type(event.target.value)}
          onKeyDown={pressed}
        />
        <div className="row wrap">
          {children}
          <Button className="send" look="primary" busy={busy} onClick={submit}>
            {action}
          </Button>
        </div>
      </div>
    </div>
  );
}
