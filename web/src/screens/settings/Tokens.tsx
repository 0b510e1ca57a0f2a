import { Plus } from "lucide-react";
import { use } from "react";
import { graphql } from "@/api/graphql";
import { useList } from "@/api/reading";
import { change } from "@/api/writing";
import { useMembers } from "@/lib/members";
import { useProjects } from "@/lib/projects";
import { ProjectContext } from "@/lib/viewer";
import { Confirms, Opens } from "@/ui/Dialog";
import { Input, type Values } from "@/ui/Form";
import { Section } from "@/ui/Page";
import { SecretForm } from "@/ui/Secret";
import { Empty, Loaded } from "@/ui/States";
import { Table } from "@/ui/Table";
import { Time } from "@/ui/Time";

const TokenList = graphql(`
  query Tokens($projectId: ID, $after: String) {
    page: tokens(projectId: $projectId, first: 200, after: $after) {
      nodes { id kind name accountId projectId createdAt expiresAt }
      pageInfo { endCursor }
    }
  }
`);

const CreateToken = graphql(`
  mutation CreateToken($projectId: ID, $name: String!, $days: Int) {
    createToken(projectId: $projectId, name: $name, expiresInDays: $days) { token }
  }
`);

export const RevokeToken = graphql(`
  mutation RevokeToken($id: ID!) { revokeToken(id: $id) }
`);

/** Those of the project in view, or else all of the person's own, with their sign-ins. */
export function Tokens() {
  const projectId = use(ProjectContext)?.id;
  const tokens = useList(TokenList, { projectId });
  const projects = useProjects().data;
  const members = useMembers().data;
  const nameIn = (all: { id: string; name: string }[] | undefined, id: string | null) =>
    all?.find((each) => each.id === id)?.name;

  async function make(values: Values) {
    const variables = { projectId, name: values.text("name"), days: values.number("days") };
    return (await change(CreateToken, variables)).createToken.token;
  }

  const advice = (
    <>
      Send it as a bearer token, or paste it into <code>tallyworks login {location.origin} --token</code>.
    </>
  );
  return (
    <Section
      title={projectId ? "Tokens" : "Tokens and sign-ins"}
      about={projectId ? "They open this project alone, and its /v1 endpoint." : "They act as you."}
      actions={
        <Opens icon={Plus} label="New token" title="New token">
          {(close) => (
            <SecretForm action="Make token" make={make} advice={advice} close={close}>
              <Input label="What it is for" name="name" required />
              <Input
                label="Expires in days"
                name="days"
                type="number"
                min={1}
                hint="Never, if this is empty."
              />
            </SecretForm>
          )}
        </Opens>
      }
    >
      <Loaded from={tokens} what="the tokens" empty={<Empty title="No tokens yet" />}>
        {(rows) => (
          <Table
            label="Tokens"
            rows={rows}
            keyOf={({ id }) => id}
            columns={[
              {
                name: "Name",
                cell: ({ kind, name }) => (kind === "SIGN_IN" ? "A sign-in" : name || "A token"),
              },
              projectId
                ? { name: "Holder", cell: (row) => nameIn(members, row.accountId) }
                : { name: "Opens", cell: (row) => nameIn(projects, row.projectId) ?? "Workspace" },
              { name: "Made", offPhone: true, cell: (row) => <Time of={row.createdAt} /> },
              {
                name: "Expires",
                offPhone: true,
                cell: (row) => (row.expiresAt ? <Time of={row.expiresAt} /> : "Never"),
              },
              {
                name: "Actions",
                look: "actions",
                cell: ({ id }) => (
                  <Confirms label="Revoke" title="Revoke it?" submit={() => change(RevokeToken, { id })}>
                    Whatever uses it stops working at once.
                  </Confirms>
                ),
              },
            ]}
          />
        )}
      </Loaded>
    </Section>
  );
}
