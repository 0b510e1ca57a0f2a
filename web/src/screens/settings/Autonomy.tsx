import { X } from "lucide-react";
import { useState } from "react";
import { graphql, type VariablesOf } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { change } from "@/api/writing";
import { Needs, useMay, useProject } from "@/lib/viewer";
import { Status, toneOf } from "@/ui/Badge";
import { Action } from "@/ui/Button";
import { Form, Input, MONEY, Select } from "@/ui/Form";
import { Section } from "@/ui/Page";
import { SelectSetting, TextSetting } from "@/ui/Setting";
import { Loaded, Notice } from "@/ui/States";

const WorkSettings = graphql(`
  query WorkSettings($projectId: ID!, $estimates: Boolean!) {
    workSettings(projectId: $projectId) {
      devCeiling qaCeiling infraCeiling blockedLimit stepLimit
      policy { autonomy allow deny }
      ticketBudgetUsd @include(if: $estimates)
    }
  }
`);

const UpdateWorkSettings = graphql(`
  mutation UpdateWorkSettings(
    $projectId: ID!, $autonomy: Autonomy, $allow: [String!], $deny: [String!], $removeRules: [String!],
    $devCeiling: Int, $qaCeiling: Int, $blockedLimit: Int, $stepLimit: Int, $infraCeiling: Int, $ticketBudgetUsd: Money
  ) {
    updateWorkSettings(
      projectId: $projectId, autonomy: $autonomy, allow: $allow, deny: $deny, removeRules: $removeRules,
      devCeiling: $devCeiling, qaCeiling: $qaCeiling, blockedLimit: $blockedLimit, stepLimit: $stepLimit,
      infraCeiling: $infraCeiling, ticketBudgetUsd: $ticketBudgetUsd
    ) { devCeiling }
  }
`);

const CheckCommand = graphql(`
  query CheckCommand($projectId: ID!, $command: String!) {
    checkCommand(projectId: $projectId, command: $command) { ruling reason }
  }
`);

const MODES = [
  ["SANDBOXED", "Run anything inside the sandbox"],
  ["ASK", "Ask, unless a rule allows it"],
] as const;

const RULINGS = [
  ["allow", "Allow"],
  ["deny", "Deny"],
] as const;

const LIMITS = [
  ["devCeiling", "Tickets at once", "How many a run works on side by side."],
  ["qaCeiling", "Tickets at the gates at once", "How many are tested and reviewed side by side."],
  ["infraCeiling", "Infra agents at once", "How many write container and CI files side by side."],
  ["blockedLimit", "Blocked tickets in a row", "After this many, a developer stops until it is rearmed."],
  ["stepLimit", "Model calls in a turn", "An agent that needs more is blocked."],
] as const;

function TryCommand() {
  const { projectId } = useProject();
  const [command, setCommand] = useState("");
  const decision = useQuery(CheckCommand, command ? { projectId, command } : null);
  return (
    <Section title="Try a command" about="Nothing is run.">
      <Form inline action="Check" submit={(values) => setCommand(values.text("command"))}>
        <Input label="Command" name="command" className="mono" placeholder="npm test && git push" required />
      </Form>
      {command && (
        <Loaded from={decision} what="the decision">
          {({ checkCommand: { ruling, reason } }) => (
            <Notice tone={toneOf(ruling)} action={<Status of={ruling} />}>
              <code>{command}</code> {reason}
            </Notice>
          )}
        </Loaded>
      )}
    </Section>
  );
}

export function Autonomy() {
  const { projectId } = useProject();
  const mayTry = useMay("VIEWER", true);
  const update = (changes: Omit<VariablesOf<typeof UpdateWorkSettings>, "projectId">) =>
    change(UpdateWorkSettings, { projectId, ...changes });
  return (
    <Loaded from={useQuery(WorkSettings, { projectId, estimates: useMay("MAINTAINER") })} what="the settings">
      {({ workSettings: { policy, ...limits } }) => (
        <>
          <Section
            title="Autonomy and rules"
            about="Your rules add to the built-in ones. Only a person merges."
          >
            <Needs least="MAINTAINER" to="change the policy">
              <div className="card divided">
                <SelectSetting
                  label="Agents' commands"
                  choices={MODES}
                  value={policy.autonomy}
                  save={(autonomy) => update({ autonomy })}
                />
                {RULINGS.flatMap(([ruling]) =>
                  policy[ruling].map((rule) => (
                    <div key={`${ruling} ${rule}`} className="line">
                      <Status of={ruling.toUpperCase()} />
                      <code className="grow">{rule}</code>
                      <Action
                        look="quiet"
                        icon={X}
                        aria-label={`Remove ${rule}`}
                        run={() => update({ removeRules: [rule] })}
                      />
                    </div>
                  )),
                )}
                <div className="card-form">
                  <Form
                    inline
                    action="Add rule"
                    submit={(values) => update({ [values.text("ruling")]: [values.text("rule")] })}
                  >
                    <Input
                      label="Commands that begin with"
                      name="rule"
                      className="mono"
                      placeholder="cargo test"
                      required
                    />
                    <Select label="Ruling" name="ruling" choices={RULINGS} />
                  </Form>
                </div>
              </div>
            </Needs>
          </Section>
          {mayTry && <TryCommand />}
          <Section title="Parallelism and limits">
            <Needs least="MAINTAINER" to="change the limits">
              <div className="card divided">
                {LIMITS.map(([name, label, hint]) => (
                  <TextSetting
                    key={name}
                    label={label}
                    hint={hint}
                    type="number"
                    required
                    value={String(limits[name])}
                    save={(value) => update({ [name]: Number(value) })}
                  />
                ))}
                {limits.ticketBudgetUsd && (
                  <TextSetting
                    label="Most for one ticket of a plan (US$)"
                    hint="A module's first ticket gets double, and the gates a further quarter."
                    {...MONEY}
                    required
                    value={limits.ticketBudgetUsd}
                    save={(ticketBudgetUsd) => update({ ticketBudgetUsd })}
                  />
                )}
              </div>
            </Needs>
          </Section>
        </>
      )}
    </Loaded>
  );
}
