import "./chats.css";
import { Square, X } from "lucide-react";
import { Link, useParams } from "wouter";
import { graphql, type ResultOf } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { change } from "@/api/writing";
import { Needs, useMay, useMe, useProject } from "@/lib/viewer";
import { Decisions } from "@/screens/inbox/Inbox";
import { Log } from "@/screens/log/Log";
import { Badge } from "@/ui/Badge";
import { Action } from "@/ui/Button";
import { Asks } from "@/ui/Dialog";
import { Page } from "@/ui/Page";
import { Loaded, Notice } from "@/ui/States";
import { toast } from "@/ui/Toasts";
import { ChatModel } from "./ChatModel";
import { ChatFacts, ChatStatus } from "./ChatStatus";
import { Composer } from "./Composer";
import { Flow } from "./Flow";
import { ASSISTANT } from "./team";

const OneChat = graphql(
  `query Chat($projectId: ID!, $chatId: ID!) {
    chat(projectId: $projectId, chatId: $chatId) {
      ...ChatFacts
      advisory reason agents runId model
      queued { number detail actor }
    }
  }`,
  [ChatFacts],
);

const SendMessage = graphql(`
  mutation SendMessage($projectId: ID!, $chatId: ID!, $text: String!) {
    sendMessage(projectId: $projectId, chatId: $chatId, text: $text)
  }
`);
const CancelMessage = graphql(`
  mutation CancelMessage($projectId: ID!, $chatId: ID!, $number: Int!) {
    cancelMessage(projectId: $projectId, chatId: $chatId, number: $number)
  }
`);
const StopChat = graphql(`
  mutation StopChat($projectId: ID!, $chatId: ID!) { stopChat(projectId: $projectId, chatId: $chatId) { id } }
`);
const CloseChat = graphql(`
  mutation CloseChat($projectId: ID!, $chatId: ID!) { closeChat(projectId: $projectId, chatId: $chatId) { id } }
`);
const DeclareReady = graphql(`
  mutation DeclareReady($projectId: ID!, $chatId: ID!) { declareReady(projectId: $projectId, chatId: $chatId) { warnings } }
`);

export type Chat = ResultOf<typeof OneChat>["chat"];

const isOpen = ({ state }: Chat) => !state.startsWith("CLOS");

function Talk({ chat }: { chat: Chat }) {
  const target = { projectId: useProject().id, chatId: chat.id };
  const me = useMe();
  const working = !!chat.working.length;
  const ready = async () => (await change(DeclareReady, target)).declareReady.warnings.forEach(toast);
  return (
    <Needs least="DEVELOPER" to="take part">
      {chat.queued.map(({ number, detail, actor }) => (
        <div key={number} className="row">
          <Badge>Queued</Badge>
          <span className="grow clip">{detail}</span>
          {number && actor === `user:${me.id}` && (
            <Action
              look="quiet"
              icon={X}
              aria-label="Take it back"
              run={() => change(CancelMessage, { ...target, number })}
            />
          )}
        </div>
      ))}
      <Composer
        label={`Message ${chat.agent}`}
        action={working ? "Queue" : "Send"}
        send={(text) => change(SendMessage, { ...target, text })}
      >
        <ChatModel chat={chat} />
        <span className="grow" />
        {working && (
          <Action icon={Square} run={() => change(StopChat, target)}>
            Stop
          </Action>
        )}
        {!working && chat.agent === "ideation" && <Action run={ready}>The idea is ready</Action>}
      </Composer>
    </Needs>
  );
}

export default function ChatScreen() {
  const { chatId = "" } = useParams();
  const { projectId, path } = useProject();
  const mayClose = useMay("DEVELOPER");
  const found = useQuery(OneChat, { projectId, chatId }, { follows: "steps" });
  const chat = found.data?.chat;
  return (
    <Page
      title={chat?.title ?? "Chat"}
      parent={{ title: "Chats", href: path("chats") }}
      width="fill"
      actions={
        chat && (
          <>
            {chat.runId && (
              <Link className="button plain" href={path("runs", chat.runId)}>
                Its run
              </Link>
            )}
            {isOpen(chat) && (
              <Asks
                label="Close"
                title="Close the chat?"
                action="Close it"
                disabled={!mayClose}
                submit={() => change(CloseChat, { projectId, chatId })}
              >
                <p>Its agents stop, and its offers are withdrawn. Work that it has started goes on.</p>
              </Asks>
            )}
          </>
        )
      }
      bar={
        chat &&
        chat.agent !== ASSISTANT && (
          <>
            <Flow {...chat} />
            {chat.advisory && <Badge>Talk only</Badge>}
            <ChatStatus chat={chat} />
          </>
        )
      }
    >
      <Loaded from={found} what="the chat">
        {({ chat }) => (
          <>
            <Log sessionId={chatId} hidden={chat.queued.map(({ number }) => number)} />
            <Decisions
              about={({ sessionId }) => !!sessionId && (sessionId === chatId || sessionId === chat.runId)}
            />
            <div className="talk">
              {isOpen(chat) ? <Talk chat={chat} /> : <Notice>{`This chat is closed. ${chat.reason}`}</Notice>}
            </div>
          </>
        )}
      </Loaded>
    </Page>
  );
}
