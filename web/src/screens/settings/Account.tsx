import { graphql } from "@/api/graphql";
import { change } from "@/api/writing";
import { words } from "@/lib/format";
import { setTheme, THEMES, useTheme } from "@/lib/theme";
import { useMe } from "@/lib/viewer";
import { HostLinks } from "@/screens/door/HostLinks";
import { NewPassword } from "@/screens/door/NewPassword";
import { Asks } from "@/ui/Dialog";
import { Input, type Values } from "@/ui/Form";
import { Section } from "@/ui/Page";
import { SelectSetting, SettingRow } from "@/ui/Setting";
import { toast } from "@/ui/Toasts";
import { LinkedUsers } from "./LinkedUsers";
import { Tokens } from "./Tokens";

const SetPassword = graphql(`
  mutation SetPassword($password: String!, $current: String!) { setPassword(password: $password, current: $current) }
`);

async function setPassword(values: Values) {
  await change(SetPassword, { password: values.raw("password"), current: values.raw("current") });
  toast("Your password is set, and your other sign-ins have ended.");
}

export function Account() {
  const { name, role, hasPassword } = useMe();
  const verb = hasPassword ? "Change password" : "Set a password";
  return (
    <>
      <Section title={name} about={role ? `${words(role)} in the workspace` : "A member of some projects"}>
        <div className="card divided">
          <SettingRow
            label="Signing in"
            hint={hasPassword ? "You have a password." : "Without a password, you need a link or a git host."}
          >
            <HostLinks verb="Link" parameters={{ link: "yes" }} />
            <Asks label={verb} title={verb} action="Save" submit={setPassword}>
              {hasPassword && (
                <Input
                  label="Current password"
                  name="current"
                  type="password"
                  autoComplete="current-password"
                  required
                />
              )}
              <NewPassword label="New password" />
            </Asks>
          </SettingRow>
          <LinkedUsers />
          <SelectSetting
            label="Theme"
            hint="In this browser."
            choices={THEMES.map((theme) => [theme, words(theme)])}
            value={useTheme()}
            save={setTheme}
          />
        </div>
      </Section>
      <Tokens />
    </>
  );
}
