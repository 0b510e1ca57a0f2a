const dollars = (digits: number) =>
  new Intl.NumberFormat("en-US", { style: "currency", currency: "USD", maximumFractionDigits: digits });
const CENTS = dollars(2);
const FINE = dollars(4);
const EXACT = dollars(6);
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 1 });
const RELATIVE = new Intl.RelativeTimeFormat("en", { style: "narrow" });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** Small amounts keep more places, so that something never shows as nothing. */
export function usd(amount: string | number) {
  const value = Number(amount);
  return (value >= 1 ? CENTS : value >= 0.001 ? FINE : EXACT).format(value);
}

/** For a limit or a price, which is never rounded. */
export const exactUsd = (amount: string) => EXACT.format(Number(amount));

/** Exact beside a limit that has more places, which a rounded amount could seem to pass. */
export function spentOf(spent: string, limit: string) {
  const shown = usd(limit) === exactUsd(limit) ? usd(spent) : exactUsd(spent);
  return `${Number(spent) ? shown : "Nothing spent"} of ${exactUsd(limit)}`;
}

export const compact = (count: number) => COMPACT.format(count);

export const percent = (share: number) => `${Math.round(share * 100)}%`;

export function plural(count: number, one: string, many = `${one}s`) {
  return `${count.toLocaleString("en-US")} ${count === 1 ? one : many}`;
}

/** `IN_REVIEW` becomes `In review`. */
export function words(value: string) {
  return value.charAt(0).toUpperCase() + value.slice(1).toLowerCase().replaceAll("_", " ");
}

export const moment = (time: string) => MOMENT.format(new Date(time));

const UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
] as const;

export function relative(time: string, now: number) {
  const seconds = (Date.parse(time) - now) / 1000;
  const unit = UNITS.find(([, size]) => Math.abs(seconds) >= size);
  return unit ? RELATIVE.format(Math.round(seconds / unit[1]), unit[0]) : "just now";
}

export const shortCommit = (commit: string) => commit.slice(0, 8);

/** Whether every word of a search is somewhere in the texts. */
export function matches(search: string, ...texts: (string | null | undefined)[]) {
  const all = texts.join(" ").toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => all.includes(word));
}

export function bytes(size: number) {
  if (size < 1000) return `${size} B`;
  return size < 1e6 ? `${(size / 1000).toFixed(1)} kB` : `${(size / 1e6).toFixed(1)} MB`;
}

/** Shows the characters that reorder text, with which code can be made to read as something that it is not. */
export function unmasked(text: string) {
  return text.replace(
    /[\u202a-\u202e\u2066-\u2069]/g,
    (mark) => `<U+${mark.charCodeAt(0).toString(16).toUpperCase()}>`,
  );
}
