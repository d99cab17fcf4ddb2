import { withQuery, type Params } from "../url";
import type { Problem } from "./schema";

/** A head that has lost power never refuses a connection, so silence must count as failure. */
const ANSWER_TIMEOUT_MS = 6000;

export class ApiError extends Error {
  /** `status` is absent if nothing answered. */
  constructor(
    message: string,
    readonly status?: number,
  ) {
    super(message);
  }
}

const hasStatus =
  (...statuses: (number | undefined)[]) =>
  (error: unknown) =>
    error instanceof ApiError && statuses.includes(error.status);

export const isSignedOut = hasStatus(401);
/** A proxy answers 502 or 504 for a head that is gone. */
export const isUnreachable = hasStatus(undefined, 502, 504);
export const isDisconnected = (error: unknown) => isUnreachable(error) || hasStatus(503)(error);

export const apiUrl = (path: string, params: Params) => withQuery(`/api/v1${path}`, params);

function lost(): never {
  throw new ApiError("The server does not answer.");
}

export async function get<Answer>(url: string): Promise<Answer> {
  const abort = new AbortController();
  const timer = setTimeout(() => abort.abort(), ANSWER_TIMEOUT_MS);
  const response = await fetch(url, { signal: abort.signal })
    .catch(lost)
    .finally(() => clearTimeout(timer));
  if (response.ok) return (await response.json().catch(lost)) as Answer;
  const problem = (await response.json().catch(() => null)) as Problem | null;
  throw new ApiError(problem?.error ?? `The server answered ${response.status}.`, response.status);
}
