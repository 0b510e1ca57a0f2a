import { Dialog as Base } from "@base-ui/react/dialog";
import { X } from "lucide-react";
import { type ReactNode, useRef, useState } from "react";
import { Button, type ButtonProps } from "./Button";
import { Form, type Values } from "./Form";

interface DialogProps {
  title: string;
  close(): void;
  /** `side` slides in from the right, for the details of a row. `bare` has no heading of its own. */
  look?: "center" | "wide" | "side" | "bare" | "drawer";
  children: ReactNode;
}

/** Open for as long as it is rendered. */
export function Dialog({ title, close, look = "center", children }: DialogProps) {
  const popup = useRef<HTMLDivElement>(null);
  const firstField = () =>
    (look !== "side" && popup.current?.querySelector<HTMLElement>("input, textarea, select")) ||
    popup.current;
  return (
    <Base.Root open onOpenChange={close}>
      <Base.Portal>
        <Base.Backdrop className="backdrop" forceRender />
        <Base.Popup ref={popup} className={`dialog ${look}`} initialFocus={firstField}>
          <div className="dialog-head">
            <Base.Title>{title}</Base.Title>
            <Button look="quiet" icon={X} aria-label="Close" onClick={close} />
          </div>
          <div className="dialog-body">{children}</div>
        </Base.Popup>
      </Base.Portal>
    </Base.Root>
  );
}

interface OpensProps extends Omit<ButtonProps, "children"> {
  label?: string;
  title: string;
  size?: DialogProps["look"];
  children(close: () => void): ReactNode;
}

/** A button, and the dialog that it opens. */
export function Opens({ label, title, size, children, ...button }: OpensProps) {
  const [open, setOpen] = useState(false);
  const close = () => setOpen(false);
  return (
    <>
      <Button aria-label={label ? undefined : title} {...button} onClick={() => setOpen(true)}>
        {label}
      </Button>
      {open && (
        <Dialog title={title} look={size} close={close}>
          {children(close)}
        </Dialog>
      )}
    </>
  );
}

interface AsksProps extends Omit<OpensProps, "children"> {
  /** The words on the button that sends it. */
  action: string;
  danger?: boolean;
  submit(values: Values): unknown;
  children: ReactNode;
}

/** A button that opens a form, or asks for a confirmation. It closes when the server agrees. */
export function Asks({ action, danger, submit, children, ...opens }: AsksProps) {
  return (
    <Opens {...opens}>
      {(close) => (
        <Form action={action} danger={danger} submit={submit} done={close} cancel={close}>
          {children}
        </Form>
      )}
    </Opens>
  );
}

/** A row's button for what cannot be undone. Its children say what follows. */
export function Confirms({ label, children, ...asks }: Omit<AsksProps, "action"> & { label: string }) {
  return (
    <Asks look="quiet" label={label} action={label} danger {...asks}>
      <p>{children}</p>
    </Asks>
  );
}
