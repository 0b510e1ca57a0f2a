import { Component, type ReactNode } from "react";
import { Button } from "@/ui/Button";
import { Page } from "@/ui/Page";
import { Problem } from "@/ui/States";

/** Keeps a fault to the screen that has it. The usual one is an upgrade, which replaces the client's files. */
export class Crashes extends Component<{ children: ReactNode }, { error?: Error }> {
  state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error) {
    return { error };
  }

  render() {
    if (!this.state.error) return this.props.children;
    return (
      <Page title="Something went wrong">
        <Problem error={{ message: `This screen could not be shown. ${this.state.error.message}` }}>
          <Button onClick={() => location.reload()}>Reload</Button>
        </Problem>
      </Page>
    );
  }
}
