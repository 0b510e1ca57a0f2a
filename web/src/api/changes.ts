import { useEffect, useState } from "react";
import { listen, socket } from "./client";
import { graphql } from "./graphql";
import { type Change, concerned } from "./resource";

const Changes = graphql(`
  subscription Changes {
    changes { projectId cause }
  }
`);

const EVERYTHING: Change = { projectId: null, cause: "MUTATION" };

function heed(change: Change) {
  for (const each of concerned(change)) each.refreshSoon();
}

/**
 * Keeps everything on the screen current, and says whether it can. The server opens each subscription with
 * a change of everything, so nothing that happened during a break is missed.
 */
export function useLiveUpdates() {
  const [connected, setConnected] = useState(true);
  useEffect(() => {
    const stops = [
      socket.on("connected", () => setConnected(true)),
      socket.on("closed", () => setConnected(false)),
      listen(
        Changes,
        {},
        ({ changes }) => heed(changes),
        () => heed(EVERYTHING),
      ),
    ];
    return () => {
      for (const stop of stops) stop();
    };
  }, []);
  return connected;
}
