export type Maybe<T> = T | null | undefined;

/** Makes a formatter show a dash for what is not known. */
const orDash = (format: (value: number) => string) => (value: Maybe<number>) => (value == null ? "–" : format(value));

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const hundredths = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

export const number = orDash((value) => (value >= 100 ? whole : value >= 1 ? tenths : hundredths).format(value));

export const percent = orDash((value) => `${tenths.format(value)}%`);

export const count = (value: number, noun: string) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export function byteUnit(value: number) {
  const names = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), names.length - 1);
  return { name: names[power]!, size: 1024 ** power };
}

export const bytes = orDash((value) => {
  const unit = byteUnit(value);
  return `${number(value / unit.size)} ${unit.name}`;
});

/** In its two largest units, as `3h 20m`. */
export const duration = orDash((value) => {
  const seconds = Math.max(0, Math.round(value));
  const parts = [
    `${Math.floor(seconds / 86400)}d`,
    `${Math.floor(seconds / 3600) % 24}h`,
    `${Math.floor(seconds / 60) % 60}m`,
    `${seconds % 60}s`,
  ];
  const isSome = (part: string) => !part.startsWith("0");
  const first = parts.findIndex(isSome);
  return first < 0
    ? "0s"
    : parts
        .slice(first, first + 2)
        .filter(isSome)
        .join(" ");
});

const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" } as const;
const toMinute = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", ...clock });
const toSecond = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", second: "2-digit", ...clock });

export const shortTime = orDash((seconds) => toMinute.format(seconds * 1000));

export const time = orDash((seconds) => toSecond.format(seconds * 1000));

export const capital = (word: string) => word.charAt(0).toUpperCase() + word.slice(1);

/** The first few names, and how many more there are. */
export function few(names: string[], shown: number, total = names.length) {
  const first = names.slice(0, shown);
  return first.join(", ") + (total > first.length ? ` +${number(total - first.length)}` : "");
}
