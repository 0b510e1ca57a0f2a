import { UserPlus } from "lucide-react";
import { use } from "react";
import { graphql } from "@/api/graphql";
import { useList } from "@/api/reading";
import { change } from "@/api/writing";
import { words } from "@/lib/format";
import { useMembers } from "@/lib/members";
import { atLeast, Lacks, ProjectContext, ROLES, type Role, useMay, useMe, useRole } from "@/lib/viewer";
import { Badge } from "@/ui/Badge";
import { Action } from "@/ui/Button";
import { Confirms, Opens } from "@/ui/Dialog";
import { Select, type Values } from "@/ui/Form";
import { Section } from "@/ui/Page";
import { SecretForm } from "@/ui/Secret";
import { SavedSelect } from "@/ui/Setting";
import { Empty, Loaded } from "@/ui/States";
import { Table } from "@/ui/Table";
import { Time } from "@/ui/Time";
import { RevokeToken } from "./Tokens";

const Invitations = graphql(`
  query Invitations($projectId: ID, $after: String) {
    page: invitations(projectId: $projectId, first: 200, after: $after) {
      nodes { id role expiresAt }
      pageInfo { endCursor }
    }
  }
`);
const Invite = graphql(`
  mutation Invite($projectId: ID, $role: MemberRole!) { invite(projectId: $projectId, role: $role) }
`);
const SetRole = graphql(`
  mutation SetRole($projectId: ID, $accountId: ID!, $role: MemberRole!) {
    setRole(projectId: $projectId, accountId: $accountId, role: $role)
  }
`);
const RemoveMember = graphql(`
  mutation RemoveMember($projectId: ID, $accountId: ID!) { removeMember(projectId: $projectId, accountId: $accountId) }
`);

const CHOICES = ROLES.map((role) => [role, words(role)] as const);
const ABOUT_ROLES =
  "Viewers read. Developers run and steer work. Maintainers merge, and set budgets and policy.";

function OpenInvitations({ projectId }: { projectId?: string }) {
  const invitations = useList(Invitations, { projectId });
  const held = useRole();
  const make = async (values: Values) =>
    (await change(Invite, { projectId, role: values.one<Role>("role") })).invite;
  const invite = (
    <Opens icon={UserPlus} label="Invite" title="Invite someone">
      {(close) => (
        <SecretForm
          action="Make a link"
          make={make}
          advice="Send this link. It admits one person within 7 days."
          close={close}
        >
          <Select
            label="Role"
            name="role"
            hint={ABOUT_ROLES}
            defaultValue="DEVELOPER"
            choices={CHOICES.filter(([role]) => atLeast(held, role))}
          />
        </SecretForm>
      )}
    </Opens>
  );
  return (
    <Section title="Invitations" actions={invite}>
      <Loaded from={invitations} what="the invitations" empty={<Empty title="No invitation is open" />}>
        {(rows) => (
          <Table
            label="Invitations"
            rows={rows}
            keyOf={({ id }) => id}
            columns={[
              { name: "Role", cell: ({ role }) => words(role ?? "") },
              { name: "Expires", cell: ({ expiresAt }) => expiresAt && <Time of={expiresAt} /> },
              {
                name: "Actions",
                look: "actions",
                cell: ({ id }) => (
                  <Action look="quiet" run={() => change(RevokeToken, { id })}>
                    Revoke
                  </Action>
                ),
              },
            ]}
          />
        )}
      </Loaded>
    </Section>
  );
}

export function Members() {
  const projectId = use(ProjectContext)?.id;
  const me = useMe();
  const members = useMembers();
  const mayManage = useMay("MAINTAINER");
  if (!useMay("VIEWER")) return <Lacks least="VIEWER" to="see its members" inWorkspace />;
  return (
    <>
      <Section
        title="Members"
        about={projectId ? "A role here replaces the one in the workspace." : ABOUT_ROLES}
      >
        <Loaded from={members} what="the members">
          {(rows) => (
            <Table
              label="Members"
              rows={rows}
              keyOf={({ id }) => id}
              columns={[
                {
                  name: "Name",
                  cell: ({ id, name, creator, inherited }) => (
                    <span className="row wrap">
                      {name}
                      {id === me.id && <Badge tone="info">You</Badge>}
                      {creator && <Badge>Pays for the agents</Badge>}
                      {inherited && <small>role from the workspace</small>}
                    </span>
                  ),
                },
                {
                  name: "Role",
                  cell: ({ id, name, role, creator }) => (
                    <SavedSelect<Role | "">
                      aria-label={`Role of ${name}`}
                      disabled={!mayManage || creator}
                      choices={role ? CHOICES : [["", "Some projects only"], ...CHOICES]}
                      value={role ?? ""}
                      save={(wanted) => wanted && change(SetRole, { projectId, accountId: id, role: wanted })}
                    />
                  ),
                },
                {
                  name: "Actions",
                  look: "actions",
                  cell: ({ id, name, creator, inherited }) =>
                    !(creator || inherited || id === me.id) && (
                      <Confirms
                        label="Remove"
                        title={`Remove ${name}?`}
                        disabled={!mayManage}
                        submit={() => change(RemoveMember, { projectId, accountId: id })}
                      >
                        {projectId
                          ? "Their role in the workspace, if they have one, applies here again."
                          : "All their roles, tokens and sign-ins end at once."}
                      </Confirms>
                    ),
                },
              ]}
            />
          )}
        </Loaded>
        <Lacks least="MAINTAINER" to="manage members" />
      </Section>
      {mayManage && <OpenInvitations projectId={projectId} />}
    </>
  );
}
