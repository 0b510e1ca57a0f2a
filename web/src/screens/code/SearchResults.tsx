import { Link } from "wouter";
import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { plural } from "@/lib/format";
import { Loaded } from "@/ui/States";
import { VirtualList } from "@/ui/VirtualList";
import { usePlace } from "./place";

const SearchCode = graphql(`
  query SearchCode($projectId: ID!, $text: String!, $ref: String!) {
    found: repositorySearch(projectId: $projectId, text: $text, ref: $ref) {
      cut scannedFiles skippedFiles matches { path line text }
    }
  }
`);

export function SearchResults({ text }: { text: string }) {
  const { projectId, ref, href } = usePlace();
  return (
    <Loaded from={useQuery(SearchCode, { projectId, ref, text })} what="the matches">
      {({ found: { matches, cut, scannedFiles, skippedFiles } }) => (
        <>
          <p className="bar muted" role="status">
            {matches.length ? plural(matches.length, "match", "matches") : "No match"}.{" "}
            {plural(scannedFiles, "file")} searched.
            {!!skippedFiles && ` ${skippedFiles} binary or large ones were skipped.`}
            {cut && " The search stopped early: there may be more."}
          </p>
          <VirtualList label="Matches" className="rows" items={matches}>
            {({ path, line, text }, index) => (
              <Link
                key={index}
                className="line match"
                href={href({ file: path, line: String(line) })}
                data-row
              >
                <div className="grow">
                  <small>
                    {path}:{line}
                  </small>
                  <div className="clip">
                    <code>{text.trim()}</code>
                  </div>
                </div>
              </Link>
            )}
          </VirtualList>
        </>
      )}
    </Loaded>
  );
}
