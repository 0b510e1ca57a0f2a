import { Refusal } from "./client";

export interface State<T> {
  data?: T;
  error?: Refusal;
}

export interface Source<T> {
  /** `show` puts part of a long first answer on the screen. `before` is the last whole answer. */
  load(show: (part: T) => void, before: T | undefined): Promise<T>;
  /** Only this project's changes concern it. */
  projectId?: string | null;
  /** The least that makes it out of date. By default: events for a project's data, and mutations for the rest. */
  follows?: keyof typeof HEEDED;
}

export interface Change {
  projectId: string | null;
  cause: "STEP" | "EVENT" | "MUTATION";
}

const HEEDED = {
  steps: ["STEP", "EVENT", "MUTATION"],
  events: ["EVENT", "MUTATION"],
  mutations: ["MUTATION"],
  nothing: [] as string[],
};

const MIN_REST_MS = 150;
const RETRY_MS = 3000;
const KEPT = 60;

/** Something read from the server. It is read again whenever it may be out of date and is on the screen. */
export class Resource<T> {
  state: State<T> = {};
  readonly listeners = new Set<() => void>();
  private running?: Promise<void>;
  private queued?: Promise<void>;
  private timer?: number;
  private restsUntil = 0;

  constructor(private readonly source: Source<T>) {}

  subscribe = (listener: () => void) => {
    const current = this.source.follows === "nothing" && this.state.data !== undefined;
    if (!this.listeners.size && !current && !this.running) void this.refresh();
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  };

  /** Resolves after a read that began after this call. Reads never overlap. */
  refresh = (): Promise<void> => {
    if (this.running) {
      this.queued ??= this.running.then(() => {
        this.queued = undefined;
        return this.refresh();
      });
      return this.queued;
    }
    clearTimeout(this.timer);
    this.timer = undefined;
    this.running = this.read().finally(() => {
      this.running = undefined;
    });
    return this.running;
  };

  concerns({ projectId, cause }: Change) {
    const { projectId: own, follows = own ? "events" : "mutations" } = this.source;
    if (!this.listeners.size || !HEEDED[follows].includes(cause)) return false;
    return !projectId || !own || projectId === own;
  }

  /** The slower a read is, the longer the pause before the next, so that a busy project costs little. */
  refreshSoon(delayMs = 0) {
    this.timer ??= window.setTimeout(
      () => {
        this.timer = undefined;
        if (this.running || Date.now() < this.restsUntil) this.refreshSoon(MIN_REST_MS);
        else if (this.listeners.size) void this.refresh();
      },
      Math.max(delayMs, this.restsUntil - Date.now()),
    );
  }

  private async read() {
    const began = Date.now();
    const before = this.state.data;
    try {
      const data = await this.source.load((part) => before === undefined && this.set({ data: part }), before);
      if (data !== before || this.state.error) this.set({ data });
    } catch (thrown) {
      const error = Refusal.from(thrown);
      this.set({ data: error.passing ? this.state.data : undefined, error });
      if (error.passing) this.refreshSoon(RETRY_MS);
    }
    this.restsUntil = Date.now() + Math.min(Math.max(MIN_REST_MS, 2 * (Date.now() - began)), 10_000);
  }

  private set(state: State<T>) {
    this.state = state;
    for (const listener of this.listeners) listener();
  }
}

const resources = new Map<string, Resource<unknown>>();

/** One for each key. Some that have left the screen are kept, so that going back is instant. */
export function resource<T>(key: string, source: Source<T>) {
  let found = resources.get(key) as Resource<T> | undefined;
  if (!found) {
    found = new Resource(source);
    resources.set(key, found as Resource<unknown>);
    const idle = [...resources].filter(([, each]) => !each.listeners.size && each.state.data !== undefined);
    for (const [old] of idle.slice(0, -KEPT)) resources.delete(old);
  }
  return found;
}

export function concerned(change: Change) {
  return [...resources.values()].filter((each) => each.concerns(change));
}
