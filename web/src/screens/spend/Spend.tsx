import "./spend.css";
import { use } from "react";
import { Link } from "wouter";
import { useProjects } from "@/lib/projects";
import { useParameter } from "@/lib/useParameter";
import { ProjectContext, useMay, useProject } from "@/lib/viewer";
import { Capped } from "@/ui/Capped";
import { Page, Section } from "@/ui/Page";
import { Empty, Loaded } from "@/ui/States";
import { Filter } from "@/ui/Tabs";
import { BudgetUse, budgetName, useBudgets } from "./budgets";
import { MySpend } from "./MySpend";
import { Export, OwnerSpend } from "./OwnerSpend";
import { firstDay, PERIODS } from "./period";

function Budgets() {
  const { projectId, path } = useProject();
  const link = (
    <Link className="button quiet" href={path("settings", "budgets")}>
      Budget settings
    </Link>
  );
  return (
    <Section title="Budgets" actions={link}>
      <Loaded from={useBudgets(projectId, "steps")} what="the budgets">
        {(budgets) => (
          <div className="columns">
            {budgets.map((budget) => (
              <div key={budget.subject} className="card padded">
                <BudgetUse name={budgetName(budget)} budget={budget} />
              </div>
            ))}
          </div>
        )}
      </Loaded>
    </Section>
  );
}

function MySpendEverywhere({ since }: { since: string | null }) {
  return (
    <Loaded from={useProjects()} what="the projects" empty={<Empty title="You are in no project yet" />}>
      {(projects) => (
        <Capped className="stack" items={projects} first={12}>
          {({ id, name }) => (
            <Section key={id} title={name}>
              <MySpend projectId={id} since={since} />
            </Section>
          )}
        </Capped>
      )}
    </Loaded>
  );
}

export default function Spend() {
  const projectId = use(ProjectContext)?.id;
  const isOwner = useMay("OWNER", true);
  const [period, setPeriod] = useParameter("period", "30");
  const since = firstDay(period);
  return (
    <Page
      title={isOwner ? "Spend" : "Your spend"}
      actions={
        <>
          <Filter label="Period" value={period} set={setPeriod} choices={PERIODS} />
          {isOwner && (
            <Export projectId={projectId} since={since}>
              Export calls
            </Export>
          )}
        </>
      }
    >
      {isOwner ? (
        <OwnerSpend projectId={projectId} since={since} />
      ) : (
        <>
          <p className="muted">
            Your own chats and calls through <code>/v1</code>. What agents and other people use is shown to
            the workspace's owners.
          </p>
          {projectId ? (
            <MySpend projectId={projectId} since={since} chart />
          ) : (
            <MySpendEverywhere since={since} />
          )}
        </>
      )}
      {projectId && <Budgets />}
    </Page>
  );
}
