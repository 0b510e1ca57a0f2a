import { Plus } from "lucide-react";
import { graphql, type VariablesOf } from "@/api/graphql";
import { change } from "@/api/writing";
import { Needs, useProject } from "@/lib/viewer";
import { type Budget, BudgetUse, budgetName, useBudgets } from "@/screens/spend/budgets";
import { Action } from "@/ui/Button";
import { Asks } from "@/ui/Dialog";
import { MONEY, MoneyInput, Select } from "@/ui/Form";
import { Section } from "@/ui/Page";
import { SelectSetting, SettingRow, SwitchSetting, TextSetting } from "@/ui/Setting";
import { Loaded } from "@/ui/States";
import { AREAS } from "./AgentModels";

const SetBudget = graphql(`
  mutation SetBudget(
    $projectId: ID!, $kind: BudgetKind!, $subject: String!, $limitUsd: Money, $policy: BudgetPolicy,
    $monthly: Boolean, $timeZone: String
  ) {
    setBudget(
      projectId: $projectId, kind: $kind, subject: $subject, limitUsd: $limitUsd, policy: $policy,
      monthly: $monthly, timeZone: $timeZone
    ) { state }
  }
`);

const RemoveBudget = graphql(`
  mutation RemoveBudget($projectId: ID!, $kind: BudgetKind!, $subject: String!) {
    removeBudget(projectId: $projectId, kind: $kind, subject: $subject)
  }
`);

const POLICIES = [
  ["BLOCK", "Refuse calls"],
  ["ALLOW", "Only notify"],
] as const;

function Terms({ budget }: { budget: Budget }) {
  const target = { projectId: useProject().id, kind: budget.kind, subject: budget.subject };
  const set = (terms: Partial<VariablesOf<typeof SetBudget>>) => change(SetBudget, { ...target, ...terms });
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  return (
    <div className="card divided">
      <div className="card-form">
        <BudgetUse name={budgetName(budget)} budget={budget} />
      </div>
      {budget.amounts && (
        <TextSetting
          label="Limit (US$)"
          {...MONEY}
          required
          value={budget.amounts.limitUsd}
          save={(limitUsd) => set({ limitUsd })}
        />
      )}
      <SelectSetting
        label="At the limit"
        choices={POLICIES}
        value={budget.policy}
        save={(policy) => set({ policy })}
      />
      {budget.kind === "PROJECT" ? (
        <SwitchSetting
          label="Renew each month"
          hint={`On the first, in ${budget.timeZone ?? zone}.`}
          value={!!budget.timeZone}
          save={(monthly) => set({ monthly, timeZone: monthly ? zone : null })}
        />
      ) : (
        <SettingRow label="Lift this limit" hint="The project's budget still holds.">
          <Action run={() => change(RemoveBudget, target)}>Remove</Action>
        </SettingRow>
      )}
    </div>
  );
}

export function Budgets() {
  const { projectId } = useProject();
  const budgets = useBudgets(projectId, "steps");
  const unlimited = AREAS.filter((area) => !budgets.data?.some(({ subject }) => subject === area));
  const add = !!unlimited.length && (
    <Asks
      icon={Plus}
      label="Limit an area"
      title="Limit an area"
      action="Set the limit"
      submit={(values) =>
        change(SetBudget, {
          projectId,
          kind: "AREA",
          subject: values.text("area"),
          limitUsd: values.text("limit"),
        })
      }
    >
      <Select label="Area" name="area" choices={unlimited.map((area) => [area, area])} />
      <MoneyInput label="Limit" name="limit" required />
    </Asks>
  );
  return (
    <Needs least="MAINTAINER" to="see the amounts, or to change a budget">
      <Section
        title="Budgets"
        about="Money is held before each call, so a limit is not overrun."
        actions={add}
      >
        <Loaded from={budgets} what="the budgets">
          {(all) => all.map((budget) => <Terms key={budget.subject} budget={budget} />)}
        </Loaded>
      </Section>
    </Needs>
  );
}
