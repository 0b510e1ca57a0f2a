import "./chats.css";
import { MessagesSquare } from "lucide-react";
import { useState } from "react";
import { Link, useLocation } from "wouter";
import { graphql } from "@/api/graphql";
import { useList } from "@/api/reading";
import { change } from "@/api/writing";
import { Needs, useProject } from "@/lib/viewer";
import { PrepareModel } from "@/screens/board/tickets";
import { ModelPicker } from "@/screens/models/ModelPicker";
import { Check } from "@/ui/Form";
import { Page } from "@/ui/Page";
import { Empty, Loaded } from "@/ui/States";
import { Filter } from "@/ui/Tabs";
import { Time } from "@/ui/Time";
import { VirtualList } from "@/ui/VirtualList";
import { ChatFacts, ChatStatus } from "./ChatStatus";
import { Composer } from "./Composer";
import { useTeam } from "./team";

const AllChats = graphql(
  `query Chats($projectId: ID!, $after: String) {
    page: chats(projectId: $projectId, first: 100, after: $after) {
      nodes { ...ChatFacts }
      pageInfo { endCursor }
    }
  }`,
  [ChatFacts],
);

const StartChat = graphql(`
  mutation StartChat(
    $projectId: ID!, $text: String!, $agent: String!, $advisory: Boolean!, $model: String!, $bindingsFirst: Boolean!
  ) {
    startChat(
      projectId: $projectId, text: $text, agent: $agent, advisory: $advisory, model: $model, bindingsFirst: $bindingsFirst
    ) { id }
  }
`);

function NewChat() {
  const { projectId, path } = useProject();
  const [, navigate] = useLocation();
  const talkers = useTeam().data?.agents.filter(({ talks }) => talks) ?? [];
  const [agent, setAgent] = useState("ideation");
  const [advisory, setAdvisory] = useState(false);
  const [chosen, choose] = useState<string>();

  async function start(text: string) {
    const model = chosen ?? (await change(PrepareModel, { projectId, wanted: "" })).prepareModel;
    const { startChat } = await change(StartChat, {
      projectId,
      text,
      agent,
      advisory,
      model,
      bindingsFirst: !chosen,
    });
    navigate(path("chats", startChat.id));
  }

  return (
    <div className="new-chat">
      <Needs least="DEVELOPER" to="start a chat">
        <Composer label="What do you want to build?" action="Start" send={start}>
          <Filter
            label="Agent"
            value={agent}
            set={setAgent}
            choices={talkers.map(({ name }) => [name, name])}
          />
          <ModelPicker
            look="quiet"
            label={chosen ?? "Usual models"}
            title="Choose the chat's model"
            current={chosen}
            choose={choose}
          />
          <Check label="Talk only" checked={advisory} onChange={() => setAdvisory(!advisory)} />
        </Composer>
        <small>{talkers.find(({ name }) => name === agent)?.does}</small>
      </Needs>
    </div>
  );
}

export default function Chats() {
  const { projectId, path } = useProject();
  return (
    <Page title="Chats" width="fill">
      <NewChat />
      <Loaded
        from={useList(AllChats, { projectId })}
        what="the chats"
        empty={
          <Empty icon={MessagesSquare} title="No chats yet">
            The team asks about your idea, writes rules, stories and an architecture, and proposes a plan with
            its cost.
          </Empty>
        }
      >
        {(chats) => (
          <VirtualList label="Chats, newest first" className="reading chats" items={chats.toReversed()}>
            {(chat) => (
              <Link key={chat.id} className="line" href={path("chats", chat.id)} data-row>
                <div className="grow">
                  <div className="clip">{chat.title}</div>
                  <small>
                    With {chat.agent} · <Time of={chat.createdAt} />
                  </small>
                </div>
                <ChatStatus chat={chat} />
              </Link>
            )}
          </VirtualList>
        )}
      </Loaded>
    </Page>
  );
}
