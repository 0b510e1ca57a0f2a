import { useResource } from "@/api/reading";
import { resource } from "@/api/resource";
import { useDark } from "@/lib/theme";
import { Loaded } from "@/ui/States";

/** Mermaid text, shown as an image: nothing in an image can run a script or fetch anything. */
export function Diagram({ text, label }: { text: string; label: string }) {
  const dark = useDark();
  const load = async () => (await import("./draw")).draw(text, dark);
  const drawn = useResource(resource(`diagram ${dark} ${text}`, { load, follows: "nothing" }));
  return (
    <div className="card diagram">
      <Loaded from={drawn} what="the diagram">
        {(image) => <img {...image} alt={label} />}
      </Loaded>
    </div>
  );
}
