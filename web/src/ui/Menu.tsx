import { Menu as Base } from "@base-ui/react/menu";
import { Check } from "lucide-react";
import type { ReactElement } from "react";

export interface MenuItem {
  label: string;
  current?: boolean;
  choose(): void;
}

export function Menu({ trigger, groups }: { trigger: ReactElement; groups: MenuItem[][] }) {
  return (
    <Base.Root modal={false}>
      <Base.Trigger render={trigger} />
      <Base.Portal>
        <Base.Positioner className="floating" align="start" sideOffset={4}>
          <Base.Popup className="menu">
            {groups.map((items, index) => (
              <Base.Group key={index}>
                {items.map(({ label, current, choose }) => (
                  <Base.Item key={label} className="item" aria-current={current} onClick={choose}>
                    <span className="grow clip">{label}</span>
                    {current && <Check />}
                  </Base.Item>
                ))}
              </Base.Group>
            ))}
          </Base.Popup>
        </Base.Positioner>
      </Base.Portal>
    </Base.Root>
  );
}
