import { Play } from "lucide-react";
import { type CSSProperties, useState } from "react";
import { useLocation } from "wouter";
import { Refusal } from "@/api/client";
import { plural } from "@/lib/format";
import { useMay, useProject } from "@/lib/viewer";
import { Opens } from "@/ui/Dialog";
import { Check, Form, MoneyInput, type Values } from "@/ui/Form";
import { VirtualList } from "@/ui/VirtualList";
import { startRun } from "./tickets";

type Tickets = { id: string; title: string }[];

function RunForm({ offered, close }: { offered: Tickets; close(): void }) {
  const { projectId } = useProject();
  const [, navigate] = useLocation();
  // Tickets that arrive while the form is open must not slip into the run.
  const [tickets] = useState(offered);
  const all = new Set(tickets.map(({ id }) => id));
  const [chosen, setChosen] = useState(all);

  function toggle(id: string) {
    const next = new Set(chosen);
    if (!next.delete(id)) next.add(id);
    setChosen(next);
  }

  async function submit(values: Values) {
    if (!chosen.size) throw new Refusal("Choose at least one ticket.");
    const ticketIds = [...all].filter((id) => chosen.has(id));
    const budgets = { budgetUsd: values.text("budget"), ticketBudgetUsd: values.optional("each") };
    navigate(await startRun({ projectId, ticketIds, ...budgets }));
  }

  return (
    <Form action={`Start ${plural(chosen.size, "ticket")}`} submit={submit} cancel={close}>
      <div className="fields">
        <MoneyInput
          label="Spend at most"
          name="budget"
          hint="The run stops there."
          defaultValue="5"
          required
        />
        {tickets.length > 1 && (
          <MoneyInput label="On one ticket" name="each" hint="A quarter of that, if this is empty." />
        )}
      </div>
      {tickets.length > 1 && (
        <div className="stack tight">
          <Check
            label="All of them"
            checked={chosen.size === all.size}
            onChange={(event) => setChosen(event.target.checked ? all : new Set())}
          />
          <div className="card chosen-tickets" style={{ "--rows": tickets.length } as CSSProperties}>
            <VirtualList label="Tickets to run" items={tickets}>
              {({ id, title }) => (
                <Check key={id} label={title} checked={chosen.has(id)} onChange={() => toggle(id)} />
              )}
            </VirtualList>
          </div>
        </div>
      )}
    </Form>
  );
}

export function StartRun({ label, tickets }: { label: string; tickets: Tickets }) {
  const disabled = !useMay("DEVELOPER") || !tickets.length;
  return (
    <Opens look="primary" icon={Play} label={label} title="Start a run" disabled={disabled}>
      {(close) => <RunForm offered={tickets} close={close} />}
    </Opens>
  );
}
