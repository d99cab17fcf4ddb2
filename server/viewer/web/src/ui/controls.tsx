// Controls that each read and write one parameter of the URL.

import { Download, Search, X } from "lucide-react";
import { useEffect, useEffectEvent, useState } from "react";
import { apiUrl } from "../api/http";
import { few, number } from "../format";
import { useUrl, type Params } from "../url";

const TYPING_PAUSE_MS = 150;

export function SearchBox({ label, hint }: { label: string; hint: string }) {
  const url = useUrl();
  // What has been typed and is not yet in the URL.
  const [draft, setDraft] = useState<string>();
  const commit = useEffectEvent(() => {
    url.set({ q: draft }, { replace: true });
    setDraft(undefined);
  });
  useEffect(() => {
    if (draft === undefined) return;
    const timer = setTimeout(commit, TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [draft]);
  return (
    <span className="search">
      <Search />
      <input
        type="search"
        aria-label={label}
        placeholder={hint}
        value={draft ?? url.get("q")}
        onChange={(event) => setDraft(event.target.value)}
      />
    </span>
  );
}

interface ChoiceProps {
  label: string;
  name: string;
  options: (readonly [value: string, text: string])[];
  /** What it is when the URL does not say. */
  initial?: string;
  /** Other parameters that a change makes senseless. */
  resets?: Params;
}

export function Choice({ label, name, options, initial = "", resets }: ChoiceProps) {
  const url = useUrl();
  const value = url.get(name) || initial;
  return (
    <select aria-label={label} value={value} onChange={(event) => url.set({ ...resets, [name]: event.target.value })}>
      {options.map(([option, text]) => (
        <option key={option} value={option}>
          {text}
        </option>
      ))}
      {!options.some(([option]) => option === value) && <option>{value}</option>}
    </select>
  );
}

/** A filter that a link has set. It can only be removed. */
export function Chip({ label, name }: { label: string; name: string }) {
  const url = useUrl();
  if (!url.get(name)) return null;
  const text = `${label}: ${few(url.get(name).split(","), 3)}`;
  return (
    <button className="chip" aria-label={`Remove filter ${text}`} onClick={() => url.set({ [name]: "" })}>
      <span className="clip">{text}</span>
      <X />
    </button>
  );
}

export function Pager({ total, size }: { total: number; size: number }) {
  const url = useUrl();
  const offset = Number(url.get("offset"));
  if (total === 0) return null;
  const lastPage = Math.floor((total - 1) / size) * size;
  const range = offset < total ? `${number(offset + 1)}–${number(Math.min(offset + size, total))}` : "Past the last";
  return (
    <nav className="pager" aria-label="Paging">
      <span className="muted">
        {range} of {number(total)}
      </span>
      {(total > size || offset > 0) && (
        <>
          <button
            disabled={offset === 0}
            onClick={() => url.set({ offset: Math.max(0, Math.min(offset - size, lastPage)) })}
          >
            Previous
          </button>
          <button disabled={offset + size >= total} onClick={() => url.set({ offset: offset + size })}>
            Next
          </button>
        </>
      )}
    </nav>
  );
}

export function ExportCsv({ path, filters }: { path: string; filters: Params }) {
  return (
    <a className="button" href={apiUrl(path, { ...filters, format: "csv" })} download>
      <Download />
      Export CSV
    </a>
  );
}
