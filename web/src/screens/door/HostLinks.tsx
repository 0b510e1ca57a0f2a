import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";

const SignInHosts = graphql(`
  query SignInHosts {
    signInHosts { title path }
  }
`);

/** GitHub and GitLab, where the operator has enabled them. */
export function HostLinks({ verb, parameters }: { verb: string; parameters?: Record<string, string> }) {
  const { data } = useQuery(SignInHosts, {}, { follows: "nothing" });
  return data?.signInHosts.map(({ title, path }) => (
    <a key={path} className="button plain" href={`${path}?${new URLSearchParams(parameters)}`}>
      {verb} {title}
    </a>
  ));
}
