import "./code.css";
import { FolderGit2 } from "lucide-react";
import { Fragment, useEffect, useState } from "react";
import { Link } from "wouter";
import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { useParameter } from "@/lib/useParameter";
import { useProject } from "@/lib/viewer";
import { Page } from "@/ui/Page";
import { Empty, Loaded } from "@/ui/States";
import { Filter, Search } from "@/ui/Tabs";
import { FileView } from "./FileView";
import { usePlace } from "./place";
import { SearchResults } from "./SearchResults";
import { Folder, Tree } from "./Tree";

const Branches = graphql(`
  query Branches($projectId: ID!) {
    repositoryBranches(projectId: $projectId) { base branches { name } }
  }
`);

const TYPING_MS = 250;

function useSettled(value: string) {
  const [settled, settle] = useState(value);
  useEffect(() => {
    const timer = setTimeout(settle, TYPING_MS, value);
    return () => clearTimeout(timer);
  }, [value]);
  return value && settled;
}

function Crumbs() {
  const { path, href } = usePlace();
  const parts = path.split("/").filter(Boolean);
  return (
    <nav className="bar path" aria-label="Path">
      <Link className="link" href={href({})}>
        {useProject().name}
      </Link>
      {parts.map((part, index) => (
        <Fragment key={index}>
          <span className="muted">/</span>
          {index === parts.length - 1 ? (
            <strong>{part}</strong>
          ) : (
            <Link className="link" href={href({ folder: parts.slice(0, index + 1).join("/") })}>
              {part}
            </Link>
          )}
        </Fragment>
      ))}
    </nav>
  );
}

export default function Code() {
  const branches = useQuery(Branches, { projectId: useProject().id });
  const { file, path } = usePlace();
  const [ref, setRef] = useParameter("ref");
  const [typed, setTyped] = useParameter("search");
  const search = useSettled(typed);
  const { base, branches: all = [] } = branches.data?.repositoryBranches ?? {};
  const refs = new Set([...all.map(({ name }) => (name === base ? "" : name)), ref]);
  return (
    <Page
      title="Code"
      width="fill"
      bar={
        !!all.length && (
          <>
            <Search label="Search the code" value={typed} set={setTyped} />
            <Filter
              label="Branch"
              value={ref}
              set={setRef}
              choices={[...refs].map((each) => [each, each || (base ?? "HEAD")])}
            />
          </>
        )
      }
    >
      <Loaded from={branches} what="the repository">
        {() =>
          !all.length ? (
            <Empty icon={FolderGit2} title="The repository has no commits yet" />
          ) : (
            <div className="browser">
              <nav className="tree off-phone" aria-label="Files">
                <Tree path="" />
              </nav>
              <div className="fill">
                {search ? (
                  <SearchResults text={search} />
                ) : (
                  <>
                    <Crumbs />
                    {file ? <FileView key={path} /> : <Folder />}
                  </>
                )}
              </div>
            </div>
          )
        }
      </Loaded>
    </Page>
  );
}
