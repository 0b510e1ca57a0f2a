import { ChevronDown, ChevronRight, File, Folder as FolderIcon } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { bytes } from "@/lib/format";
import { Empty, Loaded, Notice } from "@/ui/States";
import { VirtualList } from "@/ui/VirtualList";
import { usePlace } from "./place";

const Entries = graphql(`
  query Entries($projectId: ID!, $path: String!, $ref: String!) {
    tree: repositoryTree(projectId: $projectId, path: $path, ref: $ref) { cut entries { path name kind sizeBytes } }
  }
`);

function useEntries(path: string) {
  const { projectId, ref } = usePlace();
  return useQuery(Entries, { projectId, ref, path });
}

function Branch({ path, name }: { path: string; name: string }) {
  const holdsCurrent = `${usePlace().path}/`.startsWith(`${path}/`);
  const [chosen, setOpen] = useState<boolean>();
  const open = chosen ?? holdsCurrent;
  return (
    <>
      <button type="button" className="place" aria-expanded={open} onClick={() => setOpen(!open)}>
        {open ? <ChevronDown /> : <ChevronRight />}
        <span className="clip">{name}</span>
      </button>
      {open && <Tree path={path} />}
    </>
  );
}

/** Folders are read as they are opened. */
export function Tree({ path }: { path: string }) {
  const { file, href } = usePlace();
  return (
    <Loaded from={useEntries(path)} what="the folder">
      {({ tree }) => (
        <ul>
          {tree.entries.map(({ path, name, kind }) => (
            <li key={path}>
              {kind === "FOLDER" ? (
                <Branch path={path} name={name} />
              ) : (
                <Link className="place" href={href({ file: path })} aria-current={path === file && "page"}>
                  <File />
                  <span className="clip">{name}</span>
                </Link>
              )}
            </li>
          ))}
        </ul>
      )}
    </Loaded>
  );
}

export function Folder() {
  const { path, href } = usePlace();
  return (
    <Loaded from={useEntries(path)} what="the folder">
      {({ tree: { entries, cut } }) => (
        <>
          {cut && <Notice>Only the first {entries.length} entries are shown.</Notice>}
          {!entries.length && <Empty icon={FolderIcon} title="There are no files here" />}
          <VirtualList key={path} label="Folder" className="rows" items={entries}>
            {({ path, name, kind, sizeBytes }) => (
              <Link
                key={path}
                className="line"
                href={href(kind === "FOLDER" ? { folder: path } : { file: path })}
                data-row
              >
                {kind === "FOLDER" ? <FolderIcon className="toned info" /> : <File className="muted" />}
                <span className="grow clip">{name}</span>
                <small>{kind === "FILE" ? bytes(sizeBytes) : kind.toLowerCase()}</small>
              </Link>
            )}
          </VirtualList>
        </>
      )}
    </Loaded>
  );
}
