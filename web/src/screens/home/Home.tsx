import { Folder, Plus } from "lucide-react";
import { Link, Redirect } from "wouter";
import { type Project, useProjects } from "@/lib/projects";
import { projectPath, useMay } from "@/lib/viewer";
import { Inbox } from "@/screens/inbox/Inbox";
import { BudgetUse, useBudgets } from "@/screens/spend/budgets";
import { Capped } from "@/ui/Capped";
import { Initial } from "@/ui/Initial";
import { Page, Section } from "@/ui/Page";
import { Empty, Loaded } from "@/ui/States";

const PLACES: Record<string, string> = {
  "": "No repository yet",
  kept: "Its repository is kept here",
  runner: "Its repository is on a runner",
};

function ProjectCard({ project: { id, name, repository } }: { project: Project }) {
  const budget = useBudgets(id, "steps").data?.[0];
  return (
    <Link className="card padded stack" href={projectPath(id, "board")} data-row>
      <div>
        <div className="row">
          <Initial of={name} />
          <h3 className="clip">{name}</h3>
        </div>
        <small className="row">
          <span className="clip">{PLACES[repository ?? ""] ?? repository}</span>
        </small>
      </div>
      {budget && <BudgetUse name="Budget" budget={budget} />}
    </Link>
  );
}

export function Home() {
  const projects = useProjects();
  const mayCreate = useMay("MAINTAINER");
  if (mayCreate && projects.data?.length === 0) return <Redirect to="/workspace/start" replace />;
  const newProject = mayCreate && (
    <Link className="button plain" href="/workspace/start">
      <Plus /> New project
    </Link>
  );
  return (
    <Page title="Home" width="narrow">
      <Section title="Needs you">
        <Inbox />
      </Section>
      <Section title="Projects" actions={newProject}>
        <Loaded
          from={projects}
          what="the projects"
          empty={
            <Empty icon={Folder} title="No projects yet">
              A maintainer of the workspace can create one.
            </Empty>
          }
        >
          {(all) => (
            <Capped className="columns projects" items={all} first={12}>
              {(project) => <ProjectCard key={project.id} project={project} />}
            </Capped>
          )}
        </Loaded>
      </Section>
    </Page>
  );
}
