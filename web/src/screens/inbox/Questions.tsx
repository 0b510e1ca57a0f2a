import { graphql } from "@/api/graphql";
import { change } from "@/api/writing";
import { useProject } from "@/lib/viewer";
import { Check, Form, Input, TextArea, type Values } from "@/ui/Form";
import type { Question } from "./useInbox";

const AnswerQuestion = graphql(`
  mutation AnswerQuestion($projectId: ID!, $id: ID!, $answer: String!) {
    answerQuestion(projectId: $projectId, id: $id, answer: $answer) { id }
  }
`);

const AnswerForm = graphql(`
  mutation AnswerForm($projectId: ID!, $formId: ID!, $answers: [AnswerInput!]!) {
    answerForm(projectId: $projectId, formId: $formId, answers: $answers) { id }
  }
`);

function Answer({ question: { id, text, kind, options, suggestion } }: { question: Question }) {
  if (kind !== "CHOICE") {
    const Control = kind === "LONG_TEXT" ? TextArea : Input;
    const hint = suggestion && `If you leave it empty: ${suggestion}`;
    return <Control label={text} name={id} hint={hint} required={!suggestion} />;
  }
  return (
    <fieldset className="field">
      <legend>{text}</legend>
      {options.map((option) => (
        <Check
          key={option}
          type="radio"
          label={option === suggestion ? `${option} (suggested)` : option}
          name={`${id} option`}
          value={option}
          defaultChecked={option === suggestion}
        />
      ))}
      <input
        name={id}
        aria-label="Another answer"
        placeholder="Or answer in your own words"
        autoComplete="off"
      />
    </fieldset>
  );
}

/** One question, or a form whose questions are answered together. */
export function Questions({ questions }: { questions: Question[] }) {
  const { projectId } = useProject();

  function submit(values: Values) {
    const answerTo = (id: string) => values.text(id) || values.text(`${id} option`);
    const { id, formId } = questions[0] as Question;
    if (!formId) return change(AnswerQuestion, { projectId, id, answer: answerTo(id) });
    const answers = questions.map(({ id }) => ({ question: id, answer: answerTo(id) }));
    return change(AnswerForm, { projectId, formId, answers });
  }

  return (
    <Form action={questions.length > 1 ? "Send the answers" : "Answer"} submit={submit}>
      {questions.map((question) => (
        <Answer key={question.id} question={question} />
      ))}
    </Form>
  );
}
