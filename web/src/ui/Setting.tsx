// Controls that save as they are changed. They show the server's value, so a refusal puts the old one back.

import { type ComponentProps, type ReactNode, useId, useState } from "react";
import { useAttempt } from "@/api/writing";
import { type Choices, Options } from "./Form";
import { Problem } from "./States";
import { toastRefusal } from "./Toasts";

interface Saves<T> {
  value: T;
  save(value: T): unknown;
}

interface Named {
  label: string;
  hint?: ReactNode;
}

function useSaving<T>({ value, save }: Saves<T>, refused?: (error: Error) => void) {
  const [draft, setDraft] = useState<T>();
  const { busy, error, attempt } = useAttempt(refused);

  async function commit(wanted: T) {
    if (wanted !== value) {
      setDraft(wanted);
      await attempt(() => save(wanted));
    }
    setDraft(undefined);
  }

  return { shown: draft ?? value, draft, setDraft, commit, busy, error };
}

export function SettingRow({
  id,
  label,
  hint,
  error,
  children,
}: Named & { id?: string; error?: Error; children: ReactNode }) {
  return (
    <div className="setting">
      <div className="setting-name">
        {id ? <label htmlFor={id}>{label}</label> : <strong>{label}</strong>}
        {hint && <small>{hint}</small>}
      </div>
      <div className="setting-control">{children}</div>
      {error && <Problem error={error} />}
    </div>
  );
}

export function TextSetting({
  label,
  hint,
  value,
  save,
  ...input
}: Named & Saves<string> & Omit<ComponentProps<"input">, "value">) {
  const id = useId();
  const { shown, draft, setDraft, commit, busy, error } = useSaving({ value, save });

  function finish(field: HTMLInputElement) {
    if (draft === undefined || busy) return;
    if (field.reportValidity()) void commit(draft.trim());
  }

  return (
    <SettingRow id={id} label={label} hint={hint} error={error}>
      <input
        id={id}
        autoComplete="off"
        autoCapitalize="none"
        spellCheck={false}
        {...input}
        value={shown}
        aria-busy={busy}
        onChange={(event) => setDraft(event.target.value)}
        onBlur={(event) => (event.target.checkValidity() ? finish(event.target) : setDraft(undefined))}
        onKeyDown={(event) => {
          if (event.key === "Enter") finish(event.currentTarget);
          if (event.key === "Escape") setDraft(undefined);
        }}
      />
    </SettingRow>
  );
}

type Control = { id?: string; disabled?: boolean; "aria-label"?: string };

export function SavedSelect<T extends string>({
  value,
  save,
  choices,
  ...control
}: Saves<T> & Control & { choices: Choices }) {
  const { shown, commit, busy } = useSaving({ value, save }, toastRefusal);
  return (
    <select {...control} value={shown} aria-busy={busy} onChange={(event) => commit(event.target.value as T)}>
      <Options choices={choices} />
    </select>
  );
}

export function SavedSwitch({ value, save, ...control }: Saves<boolean> & Control) {
  const { shown, commit, busy } = useSaving({ value, save }, toastRefusal);
  return (
    <input
      {...control}
      type="checkbox"
      role="switch"
      checked={shown}
      aria-checked={shown}
      aria-busy={busy}
      onChange={(event) => commit(event.target.checked)}
    />
  );
}

export function SelectSetting<T extends string>({
  label,
  hint,
  ...select
}: Named & Saves<T> & { choices: Choices }) {
  const id = useId();
  return (
    <SettingRow id={id} label={label} hint={hint}>
      <SavedSelect id={id} {...select} />
    </SettingRow>
  );
}

export function SwitchSetting({ label, hint, ...saves }: Named & Saves<boolean>) {
  const id = useId();
  return (
    <SettingRow id={id} label={label} hint={hint}>
      <SavedSwitch id={id} {...saves} />
    </SettingRow>
  );
}
