import { ListChecks } from "lucide-react";
import { useMemo, useState } from "react";
import { Link } from "wouter";
import { graphql, type ResultOf } from "@/api/graphql";
import { useList } from "@/api/reading";
import { matches, plural } from "@/lib/format";
import { useParameter } from "@/lib/useParameter";
import { Lacks, useMay, useProject } from "@/lib/viewer";
import { Badge, Status } from "@/ui/Badge";
import { Empty, Loaded } from "@/ui/States";
import { Filter, Search } from "@/ui/Tabs";
import { VirtualList } from "@/ui/VirtualList";
import { Promote } from "./Promote";
import { StoryDetails } from "./StoryDetails";
import { StoryForm } from "./StoryForm";

const StoryList = graphql(`
  query Stories($projectId: ID!, $rule: String!, $after: String) {
    page: stories(projectId: $projectId, rule: $rule, first: 200, after: $after) {
      nodes { key title epic state proposed missing modules }
      pageInfo { endCursor }
    }
  }
`);

type Story = ResultOf<typeof StoryList>["page"]["nodes"][number];

const standing = ({ state, proposed }: Pick<Story, "state" | "proposed">) => (proposed ? "PROPOSED" : state);

const STATES = [
  ["", "All states"],
  ["DRAFT", "Draft"],
  ["PROPOSED", "Proposed"],
  ["READY", "Ready"],
  ["IN_PROGRESS", "In progress"],
  ["DONE", "Done"],
] as const;

export function Stories() {
  const { projectId, path } = useProject();
  const mayEdit = useMay("DEVELOPER");
  const [rule, setRule] = useParameter("rule");
  const [state, setState] = useParameter("state");
  const [opened, open] = useParameter("story");
  const [search, setSearch] = useState("");
  const [ticked, setTicked] = useState<Record<string, boolean>>({});
  const stories = useList(StoryList, { projectId, rule });

  const shown = useMemo(
    () =>
      stories.data?.filter(
        (story) =>
          (!state || standing(story) === state) &&
          matches(search, story.key, story.title, story.epic, ...story.modules),
      ),
    [stories.data, state, search],
  );
  const drafts = shown?.filter((story) => story.state === "DRAFT") ?? [];
  const chosen = drafts.filter(({ key }) => ticked[key]);
  const promotable = chosen.length ? chosen : drafts.filter(({ missing }) => !missing.length);

  function row(story: Story) {
    const { key, title, epic, modules, missing } = story;
    return (
      <div key={key} className="line">
        <input
          type="checkbox"
          aria-label={`Choose ${key}`}
          disabled={!mayEdit || story.state !== "DRAFT"}
          checked={story.state === "DRAFT" && !!ticked[key]}
          onChange={(event) => setTicked({ ...ticked, [key]: event.target.checked })}
        />
        <small className="key off-phone">{key}</small>
        <button type="button" className="grow clip" data-row onClick={() => open(key)}>
          {title}
        </button>
        {story.state === "DRAFT" && !!missing.length && (
          <small className="aside toned warn off-phone">Lacks {missing.join(", ")}</small>
        )}
        <span className="row off-phone">
          {modules.map((name) => (
            <Badge key={name}>{name}</Badge>
          ))}
        </span>
        <small className="aside off-phone">{epic}</small>
        <span className="state">
          <Status of={standing(story)} />
        </span>
      </div>
    );
  }

  return (
    <>
      <div className="bar">
        <Search label="Search stories" value={search} set={setSearch} />
        <Filter label="State" value={state} set={setState} choices={STATES} />
        {rule && (
          <Filter
            label="Rule"
            value={rule}
            set={setRule}
            choices={[
              ["", "Any rule"],
              [rule, `Citing ${rule}`],
            ]}
          />
        )}
        <small className="grow off-phone">{shown && plural(shown.length, "story", "stories")}</small>
        <Lacks least="DEVELOPER" to="write or promote stories" />
        <fieldset className="row" disabled={!mayEdit}>
          <StoryForm />
          <Promote keys={promotable.map(({ key }) => key)}>
            Promote {promotable.length || ""} {chosen.length ? "chosen" : promotable.length ? "complete" : ""}
          </Promote>
        </fieldset>
      </div>
      <Loaded
        from={{ ...stories, data: shown }}
        what="the stories"
        empty={
          stories.data?.length || rule ? (
            <Empty icon={ListChecks} title="No story matches" />
          ) : (
            <Empty icon={ListChecks} title="No stories yet">
              Describe an idea in <Link href={path("chats")}>a chat</Link>, and the team turns it into rules
              and stories. A ticket on the board needs neither.
            </Empty>
          )
        }
      >
        {(rows) => (
          <VirtualList label="Stories" className="rows" items={rows}>
            {row}
          </VirtualList>
        )}
      </Loaded>
      {opened && <StoryDetails story={opened} close={() => open("")} />}
    </>
  );
}
