import "./architecture.css";
import { Boxes } from "lucide-react";
import { Link } from "wouter";
import { graphql, type ResultOf } from "@/api/graphql";
import { useList, useQuery } from "@/api/reading";
import { words } from "@/lib/format";
import { useProject } from "@/lib/viewer";
import { Provenance, Written } from "@/screens/backlog/Written";
import { columnOf } from "@/screens/board/tickets";
import { Badge } from "@/ui/Badge";
import { Facts, Page, Section } from "@/ui/Page";
import { Prose } from "@/ui/Prose";
import { Empty, Loaded } from "@/ui/States";
import { Diagram } from "./Diagram";

const CurrentArchitecture = graphql(
  `query Architecture($projectId: ID!) {
    architecture(projectId: $projectId) {
      contextDiagram containerDiagram
      system { name description }
      provenance { ...Provenance }
      modules { name purpose stack uses image imageReason cpus memoryMib processes }
      contracts { module offers { kind signature description } }
      orphanedContracts { module offers { kind signature description } }
    }
  }`,
  [Provenance],
);

const Records = graphql(`
  query DecisionRecords($projectId: ID!, $after: String) {
    page: decisionRecords(projectId: $projectId, after: $after) {
      nodes { id title description state gate }
      pageInfo { endCursor }
    }
  }
`);

type Found = ResultOf<typeof CurrentArchitecture>["architecture"];

function Offers({ contract }: { contract: Found["contracts"][number] | undefined }) {
  if (!contract) return <p className="line muted">No contract yet.</p>;
  return contract.offers.map(({ kind, signature, description }, index) => (
    <div key={index} className="line">
      <div className="grow">
        <code>{signature}</code>
        <p className="muted">{description}</p>
      </div>
      <Badge>{words(kind)}</Badge>
    </div>
  ));
}

function Modules({ modules, contracts }: Found) {
  return (
    <div className="columns modules">
      {modules.map(({ name, purpose, stack, uses, image, imageReason, cpus, memoryMib, processes }) => (
        <article key={name} className="card divided">
          <div className="card-form stack tight">
            <h3>{name}</h3>
            <p>{purpose}</p>
            <Facts
              of={{
                Stack: stack,
                Uses: uses.join(", "),
                Image: image && `${image}. ${imageReason ?? ""}`,
                Resources: cpus && `${cpus} CPUs, ${memoryMib} MiB, ${processes} processes`,
              }}
            />
          </div>
          <Offers contract={contracts.find(({ module }) => module === name)} />
        </article>
      ))}
    </div>
  );
}

function Described({ found }: { found: Found }) {
  const { system, provenance, contextDiagram, containerDiagram, orphanedContracts } = found;
  const records = useList(Records, { projectId: useProject().projectId });
  return (
    <>
      {containerDiagram && (
        <Section title={system?.name ?? "Containers"} about={system?.description}>
          <Diagram text={containerDiagram} label="C4 container diagram. Its modules are listed below." />
        </Section>
      )}
      <Section title="Modules and their contracts" about={provenance && <Written by={provenance} />}>
        <Modules {...found} />
      </Section>
      {contextDiagram && (
        <Section title="Context" about="The people and the other systems that it deals with.">
          <Diagram text={contextDiagram} label="C4 context diagram" />
        </Section>
      )}
      {orphanedContracts.map((contract) => (
        <Section
          key={contract.module}
          title={`Contract of ${contract.module}`}
          about="It is no longer in the map."
        >
          <div className="card divided">
            <Offers contract={contract} />
          </div>
        </Section>
      ))}
      <Section title="Decision records" about="Each is a file, and reaches the repository in a pull request.">
        <Loaded from={records} what="the decision records">
          {(decisions) =>
            decisions.length ? (
              <div className="card divided">
                {decisions.map((record) => (
                  <details key={record.id} className="record">
                    <summary className="line">
                      <span className="grow">{record.title}</span>
                      <Badge>{columnOf(record)}</Badge>
                    </summary>
                    <Prose text={record.description} />
                  </details>
                ))}
              </div>
            ) : (
              <Empty title="No decision has been recorded" />
            )
          }
        </Loaded>
      </Section>
    </>
  );
}

export default function Architecture() {
  const { projectId, path } = useProject();
  return (
    <Page title="Architecture">
      <Loaded from={useQuery(CurrentArchitecture, { projectId })} what="the architecture">
        {({ architecture }) =>
          architecture.modules.length ? (
            <Described found={architecture} />
          ) : (
            <Empty icon={Boxes} title="No architecture yet">
              The architect draws it in <Link href={path("chats")}>a chat</Link>, once there are stories.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}
