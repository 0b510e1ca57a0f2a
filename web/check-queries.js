// Validates every query against the schema. The type check alone lets an unknown argument or field pass.

import { readdirSync, readFileSync } from "node:fs";
import { buildSchema, NoUnusedFragmentsRule, parse, Source, specifiedRules, validate } from "graphql";

const schema = buildSchema(readFileSync("../gateway/schema.graphql", "utf8"));
const definitions = readdirSync("src", { recursive: true })
  .filter((name) => /\.tsx?$/.test(name))
  .flatMap((name) =>
    [...readFileSync(`src/${name}`, "utf8").matchAll(/graphql\(\s*`([^`]+)`/g)].flatMap(
      ([, text]) => parse(new Source(text, `web/src/${name}`)).definitions,
    ),
  );

const rules = specifiedRules.filter((rule) => rule !== NoUnusedFragmentsRule);
for (const error of validate(schema, { kind: "Document", definitions }, rules)) {
  console.error(`${error.source?.name}: ${error.message}`);
  process.exitCode = 1;
}
