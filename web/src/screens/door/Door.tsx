// The screens of someone who is not signed in.

import type { ReactNode } from "react";
import { ask, Refusal } from "@/api/client";
import { graphql } from "@/api/graphql";
import { useParameter } from "@/lib/useParameter";
import logo from "@/shell/logo.svg";
import { Form, Input, type Values } from "@/ui/Form";
import { Problem } from "@/ui/States";
import { HostLinks } from "./HostLinks";
import { NewPassword } from "./NewPassword";

const SignInWithPassword = graphql(`
  mutation SignIn($name: String!, $password: String!, $workspace: String!) {
    secret: signIn(name: $name, password: $password, workspace: $workspace)
  }
`);

const AcceptInvitation = graphql(`
  mutation AcceptInvitation($code: String!, $name: String!, $password: String!) {
    secret: acceptInvitation(code: $code, name: $name, password: $password)
  }
`);

const ResetPassword = graphql(`
  mutation ResetPassword($code: String!, $password: String!) { name: resetPassword(code: $code, password: $password) }
`);

const credentials = (values: Values) => ({ name: values.text("name"), password: values.raw("password") });

/** Moves the sign-in into a cookie. Loading the page anew drops whatever the last person had read. */
async function enter({ secret }: { secret: string }, destination: string) {
  const response = await fetch("/cookie", { method: "POST", headers: { Authorization: `Bearer ${secret}` } });
  if (!response.ok) throw new Refusal(await response.text());
  location.replace(destination);
}

function Door({ title, children }: { title: string; children: ReactNode }) {
  return (
    <main className="door">
      <img src={logo} alt="" width={36} height={36} />
      <h1>{title}</h1>
      {children}
    </main>
  );
}

export function SignIn() {
  async function submit(values: Values) {
    const variables = { ...credentials(values), workspace: values.text("workspace") };
    await enter(await ask(SignInWithPassword, variables), location.pathname + location.search);
  }
  return (
    <Door title="Sign in to Tallyworks">
      <div className="card stack">
        <Form action="Sign in" submit={submit}>
          <Input label="Name" name="name" autoComplete="username" required autoFocus />
          <Input label="Password" name="password" type="password" autoComplete="current-password" required />
          <details>
            <summary className="muted">I am in several workspaces</summary>
            <Input label="Workspace" name="workspace" hint="Your first one, if this is empty." />
          </details>
        </Form>
        <HostLinks verb="Sign in with" />
      </div>
      <p className="muted">
        On the machine that runs Tallyworks, <code>tallyworks up</code> prints a link that signs you in.
        Everyone else joins by invitation.
      </p>
    </Door>
  );
}

export function Join() {
  const [code] = useParameter("code");
  async function submit(values: Values) {
    await enter(await ask(AcceptInvitation, { ...credentials(values), code }), "/");
  }
  return (
    <Door title="You are invited to Tallyworks">
      <div className="card stack">
        <Form action="Join" submit={submit}>
          <Input label="Name" name="name" autoComplete="username" required autoFocus />
          <NewPassword label="Password" />
        </Form>
        <HostLinks verb="Join with" parameters={{ invitation: code }} />
      </div>
      <p className="muted">If you already have an account here, give its name and password.</p>
    </Door>
  );
}

export function Refused({ message }: { message: string }) {
  return (
    <Door title="That did not sign you in">
      <Problem error={{ message }} />
      <a className="button plain" href="/">
        Go to Tallyworks
      </a>
    </Door>
  );
}

export function Reset() {
  const [code] = useParameter("code");
  async function submit(values: Values) {
    const password = values.raw("password");
    const { name } = await ask(ResetPassword, { code, password });
    await enter(await ask(SignInWithPassword, { name, password, workspace: "" }), "/");
  }
  return (
    <Door title="Choose a new password">
      <div className="card">
        <Form action="Save and sign in" submit={submit}>
          <NewPassword label="New password" />
        </Form>
      </div>
    </Door>
  );
}
