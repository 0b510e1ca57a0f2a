import { Compass } from "lucide-react";
import { lazy, Suspense } from "react";
import { Link, Redirect, Route, Switch, useLocation } from "wouter";
import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { ProjectContext, projectPath } from "@/lib/viewer";
import { Board } from "@/screens/board/Board";
import { Home } from "@/screens/home/Home";
import { Page } from "@/ui/Page";
import { Empty, Loaded, Loading } from "@/ui/States";
import { Crashes } from "./Crashes";

const FirstRun = lazy(() => import("@/screens/start/FirstRun"));
const Chats = lazy(() => import("@/screens/chats/Chats"));
const Chat = lazy(() => import("@/screens/chats/Chat"));
const Runs = lazy(() => import("@/screens/runs/Runs"));
const Run = lazy(() => import("@/screens/runs/Run"));
const PullRequests = lazy(() => import("@/screens/pulls/PullRequests"));
const PullRequest = lazy(() => import("@/screens/pulls/PullRequest"));
const Code = lazy(() => import("@/screens/code/Code"));
const Backlog = lazy(() => import("@/screens/backlog/Backlog"));
const Architecture = lazy(() => import("@/screens/architecture/Architecture"));
const Learning = lazy(() => import("@/screens/learning/Learning"));
const Spend = lazy(() => import("@/screens/spend/Spend"));
const WorkspaceSettings = lazy(() => import("@/screens/settings/WorkspaceSettings"));
const ProjectSettings = lazy(() => import("@/screens/settings/ProjectSettings"));

const ProjectInView = graphql(`
  query ProjectInView($projectId: ID!) {
    project(projectId: $projectId) { id name }
    me(projectId: $projectId) { role }
  }
`);

function NotFound() {
  return (
    <Page title="Not found">
      <Empty icon={Compass} title="There is no such page">
        <Link href="/">Go home</Link>
      </Empty>
    </Page>
  );
}

function ProjectRoutes({ projectId }: { projectId: string }) {
  const found = useQuery(ProjectInView, { projectId }, { follows: "mutations" });
  const at = (path: string) => `/projects/:project/${path}`;
  const routes = (
    <Loaded from={found} what="the project">
      {({ project, me }) => (
        <ProjectContext value={{ ...project, role: me.role }}>
          <Switch>
            <Route path="/projects/:project">
              <Redirect to={projectPath(projectId, "board")} replace />
            </Route>
            <Route path={at("chats")} component={Chats} />
            <Route path={at("chats/:chatId")} component={Chat} />
            <Route path={at("board")} component={Board} />
            <Route path={at("runs")} component={Runs} />
            <Route path={at("runs/:runId/:tab?")} component={Run} />
            <Route path={at("pulls")} component={PullRequests} />
            <Route path={at("pulls/:ticketId")} component={PullRequest} />
            <Route path={at("code")} component={Code} />
            <Route path={at("backlog/:tab?")} component={Backlog} />
            <Route path={at("architecture")} component={Architecture} />
            <Route path={at("learning/:tab?")} component={Learning} />
            <Route path={at("spend")} component={Spend} />
            <Route path={at("settings/:tab?")} component={ProjectSettings} />
            <Route component={NotFound} />
          </Switch>
        </ProjectContext>
      )}
    </Loaded>
  );
  return found.error && !found.data ? <Page title="Project">{routes}</Page> : routes;
}

export function Routes() {
  const [path] = useLocation();
  // Each screen starts afresh, but a change of tab keeps the focus where it is.
  const screen = path.replace(/(settings|backlog|learning|runs\/[^/]+)\/\w+$/, "$1");
  return (
    <Crashes key={screen}>
      <Suspense fallback={<Loading what="the screen" />}>
        <Switch>
          <Route path="/" component={Home} />
          <Route path="/workspace/start" component={FirstRun} />
          <Route path="/workspace/spend" component={Spend} />
          <Route path="/workspace/settings/:tab?" component={WorkspaceSettings} />
          <Route path="/projects/:id/*?">{({ id }) => <ProjectRoutes projectId={id} />}</Route>
          <Route component={NotFound} />
        </Switch>
      </Suspense>
    </Crashes>
  );
}
