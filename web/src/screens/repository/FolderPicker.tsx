import { ArrowLeft, Folder } from "lucide-react";
import { useState } from "react";
import { graphql, type ResultOf } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { Badge } from "@/ui/Badge";
import { Button } from "@/ui/Button";
import { Opens } from "@/ui/Dialog";
import { Form } from "@/ui/Form";
import { Empty, Loaded } from "@/ui/States";

const FolderFacts = graphql(`
  fragment FolderFacts on Folder { path isRepository cut folders { path isRepository } }
`);
const OnServer = graphql(
  `query MountedFolder($path: String!) { folder: mountedFolder(path: $path) { ...FolderFacts } }`,
  [FolderFacts],
);
const OnRunner = graphql(
  `query RunnerFolder($projectId: ID!, $path: String!) {
    folder: runnerFolder(projectId: $projectId, path: $path) { ...FolderFacts }
  }`,
  [FolderFacts],
);

interface Props {
  /** The project whose runner lists the folders. Without it, they are the server's. */
  runnerOf?: string;
  choose(path: string): unknown;
}

function Subfolders({ of, open }: { of: ResultOf<typeof FolderFacts>; open(path: string): void }) {
  if (!of.folders.length) return <Empty title="It has no folders" />;
  return (
    <div className="card divided">
      {of.folders.map(({ path, isRepository }) => (
        <button key={path} type="button" className="line" onClick={() => open(path)}>
          <Folder />
          <span className="grow clip">{path.split("/").at(-1)}</span>
          {isRepository && <Badge tone="good">Repository</Badge>}
        </button>
      ))}
      {of.cut && <small className="line">Only the first 1,000 are listed.</small>}
    </div>
  );
}

function Browser({ runnerOf, choose, close }: Props & { close(): void }) {
  const [trail, setTrail] = useState<string[]>([]);
  const path = trail.at(-1) ?? "";
  const onServer = useQuery(OnServer, runnerOf ? null : { path });
  const onRunner = useQuery(OnRunner, runnerOf ? { projectId: runnerOf, path } : null);
  const found = runnerOf ? onRunner : onServer;
  const here = found.data?.folder;
  return (
    <div className="stack">
      <div className="row">
        <Button
          icon={ArrowLeft}
          aria-label="Back"
          disabled={!path}
          onClick={() => setTrail(trail.slice(0, -1))}
        />
        <code className="verbatim">{here?.path ?? path}</code>
      </div>
      {here?.isRepository && (
        <Form action="Use this repository" submit={() => choose(here.path)} done={close} />
      )}
      <Loaded from={found} what="the folder">
        {({ folder }) => <Subfolders of={folder} open={(next) => setTrail([...trail, next])} />}
      </Loaded>
    </div>
  );
}

export function FolderPicker(props: Props) {
  return (
    <Opens label="Browse folders" title="Choose a repository" size="side">
      {(close) => <Browser {...props} close={close} />}
    </Opens>
  );
}
