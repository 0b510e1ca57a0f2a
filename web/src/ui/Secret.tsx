import { Copy } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Action } from "./Button";
import { Form, Sent, type Values } from "./Form";
import { toast } from "./Toasts";

export function Copyable({ text }: { text: string }) {
  return (
    <div className="copyable">
      <code>{text}</code>
      <Action icon={Copy} run={() => navigator.clipboard.writeText(text).then(() => toast("Copied."))}>
        Copy
      </Action>
    </div>
  );
}

interface SecretFormProps {
  action: string;
  make(values: Values): Promise<string>;
  /** What to do with the secret. */
  advice: ReactNode;
  close(): void;
  children: ReactNode;
}

/** A form whose answer is shown once: a token, an invitation or a signing secret. */
export function SecretForm({ action, make, advice, close, children }: SecretFormProps) {
  const [secret, setSecret] = useState("");
  if (!secret) {
    return (
      <Form action={action} submit={(values) => make(values).then(setSecret)} cancel={close}>
        {children}
      </Form>
    );
  }
  return (
    <Sent status={<>{advice} It is not shown again.</>} close={close}>
      <Copyable text={secret} />
    </Sent>
  );
}
