import { useSearchParams } from "wouter";

/** State that lives in the address, so that a view can be reloaded and shared. */
export function useParameter(name: string, fallback = "") {
  const [parameters, setParameters] = useSearchParams();

  function set(value: string) {
    const next = new URLSearchParams(location.search);
    if (value === fallback) next.delete(name);
    else next.set(name, value);
    setParameters(next, { replace: true });
  }

  return [parameters.get(name) ?? fallback, set] as const;
}
