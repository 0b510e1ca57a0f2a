import { graphql, type ResultOf } from "@/api/graphql";
import { Status } from "@/ui/Badge";
import { Opens } from "@/ui/Dialog";
import { Output } from "@/ui/Prose";

export const StepFacts = graphql(`
  fragment StepFacts on RepositoryStep { kind state description error files { path text } }
`);

export function Steps({ steps }: { steps: ResultOf<typeof StepFacts>[] }) {
  return (
    <ol className="card divided" aria-label="Steps">
      {steps.map(({ state, description, error, files }, index) => (
        <li key={index} className="line">
          <div className="grow">
            {description}
            <p className="toned bad">{error}</p>
          </div>
          {!!files.length && (
            <Opens look="quiet" label="Files" title="The files that it adds" size="wide">
              {() =>
                files.map(({ path, text }) => (
                  <div key={path} className="stack tight">
                    <code>{path}</code>
                    <Output text={text} />
                  </div>
                ))
              }
            </Opens>
          )}
          <Status of={state} />
        </li>
      ))}
    </ol>
  );
}
