import { File } from "lucide-react";
import { useEffect, useMemo, useRef } from "react";
import type { VirtualizerHandle } from "virtua";
import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { bytes } from "@/lib/format";
import { Empty, Loaded, Notice } from "@/ui/States";
import { VirtualList } from "@/ui/VirtualList";
import { usePlace } from "./place";
import { SourceLine } from "./SourceLine";

const FileContent = graphql(`
  query FileContent($projectId: ID!, $path: String!, $ref: String!) {
    file: repositoryFile(projectId: $projectId, path: $path, ref: $ref) { text binary cut sizeBytes }
  }
`);

function Lines({ text }: { text: string }) {
  const { path, line } = usePlace();
  const list = useRef<VirtualizerHandle>(null);
  const passage = useMemo(() => ({ path, lines: text.replace(/\r?\n$/, "").split(/\r?\n/) }), [path, text]);
  useEffect(() => {
    if (line) list.current?.scrollToIndex(line - 1, { align: "center" });
  }, [line]);
  return (
    <VirtualList ref={list} label="The file's lines" items={passage.lines}>
      {(_, index) => (
        <div key={index} className="source" aria-current={index + 1 === line || undefined}>
          <span className="number">{index + 1}</span>
          <SourceLine passage={passage} index={index} />
        </div>
      )}
    </VirtualList>
  );
}

export function FileView() {
  const { projectId, path, ref } = usePlace();
  return (
    <Loaded from={useQuery(FileContent, { projectId, path, ref })} what="the file">
      {({ file: { text, binary, cut, sizeBytes } }) =>
        text ? (
          <>
            {cut && <Notice>This is only the beginning of its {bytes(sizeBytes)}.</Notice>}
            <Lines text={text} />
          </>
        ) : (
          <Empty icon={File} title={binary ? `A binary file of ${bytes(sizeBytes)}` : "The file is empty"} />
        )
      }
    </Loaded>
  );
}
