import { type ComponentProps, type KeyboardEvent, type ReactNode, useId } from "react";
import { useAttempt } from "@/api/writing";
import { Button } from "./Button";
import { Problem } from "./States";

export class Values extends FormData {
  /** As typed, for a password or a text in which spaces count. */
  raw = (name: string) => String(this.get(name) ?? "");
  text = (name: string) => this.raw(name).trim();
  optional = (name: string) => this.text(name) || null;
  number = (name: string) => (this.text(name) ? Number(this.text(name)) : null);
  /** The value of a select, or the values of checkboxes, whose options are all of that type. */
  one = <T extends string>(name: string) => this.raw(name) as T;
  many = <T extends string>(name: string) => this.getAll(name) as T[];
}

interface FormProps {
  action: string;
  submit(values: Values): unknown;
  done?(): void;
  cancel?(): void;
  danger?: boolean;
  /** The fields and the button are on one line. */
  inline?: boolean;
  /** More buttons, beside the one that sends it. */
  others?: ReactNode;
  children?: ReactNode;
}

/** After a refusal it keeps what was typed, and shows the server's sentence. */
export function Form({ action, submit, done, cancel, danger, inline, others, children }: FormProps) {
  const { busy, error, attempt } = useAttempt();

  async function send(form: HTMLFormElement) {
    if (!busy && (await attempt(() => submit(new Values(form))))) {
      form.reset();
      done?.();
    }
  }

  return (
    <form
      className={inline ? "form inline" : "form"}
      onSubmit={(event) => {
        event.preventDefault();
        event.stopPropagation();
        void send(event.currentTarget);
      }}
    >
      {children}
      {error && <Problem error={error} />}
      <div className="form-buttons">
        <Button type="submit" look={danger ? "danger" : inline ? "plain" : "primary"} busy={busy}>
          {action}
        </Button>
        {others}
        {cancel && <Button onClick={cancel}>Cancel</Button>}
      </div>
    </form>
  );
}

interface Labelled {
  label: string;
  hint?: ReactNode;
}

type Described = { id: string; "aria-describedby"?: string };

function Field({ label, hint, children }: Labelled & { children(control: Described): ReactNode }) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      {children({ id, "aria-describedby": hint ? `${id}-hint` : undefined })}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export function Input({ label, hint, ...rest }: Labelled & ComponentProps<"input">) {
  return (
    <Field label={label} hint={hint}>
      {(control) => <input autoComplete="off" autoCapitalize="none" {...control} {...rest} />}
    </Field>
  );
}

export const MONEY = {
  inputMode: "decimal",
  pattern: "\\d+(\\.\\d{1,6})?",
  title: "Like 5 or 0.50",
} as const;

export function MoneyInput({ label, ...rest }: Labelled & ComponentProps<"input">) {
  return <Input label={`${label} (US$)`} {...MONEY} {...rest} />;
}

function sendOnModifiedEnter(event: KeyboardEvent<HTMLTextAreaElement>) {
  if (event.key === "Enter" && (event.metaKey || event.ctrlKey)) event.currentTarget.form?.requestSubmit();
}

export function TextArea({ label, hint, ...rest }: Labelled & ComponentProps<"textarea">) {
  return (
    <Field label={label} hint={hint}>
      {(control) => <textarea rows={3} onKeyDown={sendOnModifiedEnter} {...control} {...rest} />}
    </Field>
  );
}

/** Each value with the words for it. */
export type Choices = readonly (readonly [string, string])[];

export function Options({ choices }: { choices: Choices }) {
  return choices.map(([value, text]) => (
    <option key={value} value={value}>
      {text}
    </option>
  ));
}

export function Select({
  label,
  hint,
  choices,
  ...rest
}: Labelled & ComponentProps<"select"> & { choices: Choices }) {
  return (
    <Field label={label} hint={hint}>
      {(control) => (
        <select {...control} {...rest}>
          <Options choices={choices} />
        </select>
      )}
    </Field>
  );
}

export function Check({ label, ...rest }: { label: ReactNode } & ComponentProps<"input">) {
  return (
    <label className="check">
      <input type="checkbox" {...rest} />
      <span>{label}</span>
    </label>
  );
}

/** Stands in a form's place once it has been sent. */
export function Sent({ status, close, children }: { status: ReactNode; close(): void; children: ReactNode }) {
  return (
    <div className="form">
      <p role="status">{status}</p>
      {children}
      <div className="form-buttons">
        <Button look="primary" onClick={close} autoFocus>
          Done
        </Button>
      </div>
    </div>
  );
}
