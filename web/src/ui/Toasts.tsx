import { Toast } from "@base-ui/react/toast";
import { X } from "lucide-react";

const manager = Toast.createToastManager();

export const toast = (title: string) => void manager.add({ title });

export const toastRefusal = ({ message }: Error) =>
  void manager.add({ title: message, type: "refusal", timeout: 12_000 });

function List() {
  return Toast.useToastManager().toasts.map((each) => (
    <Toast.Root key={each.id} toast={each} className="toast">
      <Toast.Title render={<p />} />
      <Toast.Close className="button quiet icon-only" aria-label="Dismiss" aria-hidden={false}>
        <X />
      </Toast.Close>
    </Toast.Root>
  ));
}

export function Toasts() {
  return (
    <Toast.Provider toastManager={manager}>
      <Toast.Viewport className="toasts">
        <List />
      </Toast.Viewport>
    </Toast.Provider>
  );
}
