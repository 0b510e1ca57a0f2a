import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { change } from "@/api/writing";
import { Confirms } from "@/ui/Dialog";
import { SettingRow } from "@/ui/Setting";

const Linked = graphql(`
  query LinkedUsers {
    linkedUsers { host subject name }
  }
`);

const UnlinkUser = graphql(`
  mutation UnlinkUser($host: String!, $subject: String!) { unlinkUser(host: $host, subject: $subject) }
`);

export function LinkedUsers() {
  const { data } = useQuery(Linked, {});
  return data?.linkedUsers.map(({ host, subject, name }) => (
    <SettingRow key={`${host} ${subject}`} label={`Linked to ${name}`} hint={host}>
      <Confirms label="Unlink" title={`Unlink ${name}`} submit={() => change(UnlinkUser, { host, subject })}>
        That user can no longer sign in to your account. Browsers that are signed in stay so, until you change
        your password.
      </Confirms>
    </SettingRow>
  ));
}
