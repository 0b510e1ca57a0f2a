import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { change } from "@/api/writing";
import { useProject } from "@/lib/viewer";
import { BindModel, UnbindModel } from "@/screens/models/Binding";
import { ModelPicker } from "@/screens/models/ModelPicker";
import { Action } from "@/ui/Button";
import type { Chat } from "./Chat";
import { ASSISTANT } from "./team";

const ChatChain = graphql(`
  query ChatChain($projectId: ID!, $sessionId: ID!, $agent: String!, $needsTools: Boolean!) {
    modelChain(projectId: $projectId, sessionId: $sessionId, agent: $agent, needsTools: $needsTools) {
      state binding { level model } reason { message }
    }
  }
`);

/** The model that will answer next, and the chat's own place in the cascade. */
export function ChatModel({ chat }: { chat: Chat }) {
  const { projectId } = useProject();
  const asked = { projectId, sessionId: chat.id, agent: chat.agent, needsTools: chat.agent !== ASSISTANT };
  const chain = useQuery(ChatChain, asked, { follows: "mutations" }).data?.modelChain ?? [];
  const own = chain.find(({ binding }) => binding.level === "SESSION");
  const current = chain.find(({ state }) => state === "IN_EFFECT")?.binding.model ?? chat.model;
  const place = { level: "SESSION", projectId, subject: chat.id } as const;
  return (
    <>
      <ModelPicker
        look="quiet"
        label={current || "Model"}
        title="Choose the chat's model"
        current={current}
        choose={(model) => change(BindModel, { ...place, model })}
      />
      {own?.binding.model && (
        <Action look="quiet" run={() => change(UnbindModel, place)}>
          Inherit
        </Action>
      )}
      {own?.reason && <small className="toned warn">{own.reason.message}</small>}
    </>
  );
}
