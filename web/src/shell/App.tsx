import { useLocation } from "wouter";
import { useQuery } from "@/api/reading";
import { Me, MeContext } from "@/lib/viewer";
import { Join, Refused, Reset, SignIn } from "@/screens/door/Door";
import { Loaded } from "@/ui/States";
import { Shell } from "./Shell";

// The gateway puts it there when a sign-in link, or a sign-in through a git host, has failed.
const refusal = document.querySelector<HTMLMetaElement>("meta[name=refusal]")?.content;

export function App() {
  const [path] = useLocation();
  const me = useQuery(Me, {});
  if (refusal) return <Refused message={refusal} />;
  if (path === "/join") return <Join />;
  if (path === "/reset-password") return <Reset />;
  if (me.error?.code === "UNAUTHENTICATED") return <SignIn />;
  return (
    <Loaded from={me} what="Tallyworks">
      {({ me }) => (
        <MeContext value={me}>
          <Shell />
        </MeContext>
      )}
    </Loaded>
  );
}
