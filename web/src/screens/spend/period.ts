export const PERIODS = [
  ["7", "Last 7 days"],
  ["30", "Last 30 days"],
  ["month", "This month"],
  ["90", "Last 90 days"],
  ["all", "All time"],
] as const;

const DAY_MS = 86_400_000;
const dayOf = (time: number) => new Date(time).toISOString().slice(0, 10);

/** The first day of a period. The ledger's days are in UTC. */
export function firstDay(period: string) {
  if (period === "month") return `${dayOf(Date.now()).slice(0, 8)}01`;
  return Number(period) ? dayOf(Date.now() - (Number(period) - 1) * DAY_MS) : null;
}

export function daysSince(first: string) {
  const days = [];
  for (let time = Date.parse(first); time <= Date.now(); time += DAY_MS) days.push(dayOf(time));
  return days;
}
