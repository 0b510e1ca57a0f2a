import { ThumbsDown, ThumbsUp } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { ask } from "@/api/client";
import { graphql, type ResultOf } from "@/api/graphql";
import { words } from "@/lib/format";
import { useMay, useProject } from "@/lib/viewer";
import { Badge } from "@/ui/Badge";
import { Action } from "@/ui/Button";
import { Form, Input, type Values } from "@/ui/Form";
import { Empty, Notice } from "@/ui/States";

const SearchKnowledge = graphql(`
  query SearchKnowledge($projectId: ID!, $text: String!) {
    search(projectId: $projectId, text: $text) { degraded results { id kind source position heading text } }
  }
`);

const RateResult = graphql(`
  mutation RateResult($projectId: ID!, $id: ID!, $helpful: Boolean!) {
    rateResult(projectId: $projectId, id: $id, helpful: $helpful)
  }
`);

type Found = ResultOf<typeof SearchKnowledge>["search"];

function Result({
  result: { id, kind, source, position, heading, text },
}: {
  result: Found["results"][number];
}) {
  const { projectId, path } = useProject();
  const mayVote = useMay("DEVELOPER");
  const [vote, setVote] = useState<boolean>();
  const rate = (helpful: boolean) => ask(RateResult, { projectId, id, helpful }).then(() => setVote(helpful));
  const inFile = `${path("code")}?${new URLSearchParams({ file: source, line: String(position) })}`;
  const href = {
    DOCUMENT: inFile,
    DECISION: inFile,
    RECORD: /^R\d+$/.test(source) ? `${path("backlog", "rules")}?search=${source}` : path("backlog", "brief"),
    CHAT: path("chats", source),
  }[kind];
  return (
    <article className="card-form stack tight">
      <div className="row">
        <Link className="grow link" href={href} data-row>
          {heading || source}
        </Link>
        <Badge>{words(kind)}</Badge>
        {[true, false].map((helpful) => (
          <Action
            key={String(helpful)}
            look={vote === helpful ? "primary" : "quiet"}
            icon={helpful ? ThumbsUp : ThumbsDown}
            aria-label={helpful ? "Helpful" : "Not helpful"}
            aria-pressed={vote === helpful}
            disabled={!mayVote}
            run={() => rate(helpful)}
          />
        ))}
      </div>
      <p className="verbatim">{text}</p>
    </article>
  );
}

/** A search can cost money, so it is made once when it is asked for, and is not kept current. */
export function Knowledge() {
  const { projectId } = useProject();
  const [found, setFound] = useState<Found & { text: string }>();

  async function submit(values: Values) {
    const text = values.text("text");
    setFound({ ...(await ask(SearchKnowledge, { projectId, text })).search, text });
  }

  return (
    <div className="stack">
      <Form inline action="Search" submit={submit}>
        <Input
          label="Search the docs, decisions, rules and chats"
          name="text"
          type="search"
          defaultValue={found?.text}
          required
        />
      </Form>
      {found?.degraded.map((reason) => (
        <Notice key={reason}>{reason}</Notice>
      ))}
      {found?.results.length === 0 && <Empty title="Nothing matches" />}
      {!!found?.results.length && (
        <div className="card divided">
          {found.results.map((result) => (
            <Result key={result.id} result={result} />
          ))}
        </div>
      )}
    </div>
  );
}
