// Every call that the pages make, and how often. TanStack Query joins calls that would overlap, and
// pauses while the tab is hidden.

import { keepPreviousData, QueryCache, QueryClient, useQuery } from "@tanstack/react-query";
import { jobPath, type Params } from "../url";
import { apiUrl, get, isDisconnected, isSignedOut } from "./http";
import type { JobDetail, JobPage, NodePage, Outlook, Overview, paths, Plan, Series, Session, UserPage } from "./schema";

type ParamsOf<Path extends keyof paths> = Params<keyof NonNullable<paths[Path]["get"]["parameters"]["query"]> & string>;

export type JobParams = ParamsOf<"/api/v1/jobs">;

const SESSION = apiUrl("/session", {});

export const client: QueryClient = new QueryClient({
  queryCache: new QueryCache({
    // The session's own call decides whether the user is signed out, so that it can also notice a new cookie.
    onError(error, query) {
      if (isSignedOut(error) && query.queryKey[0] !== SESSION) {
        void client.refetchQueries({ queryKey: [SESSION] }, { cancelRefetch: false });
      }
    },
  }),
  defaultOptions: {
    queries: {
      retry: (_, error) => isDisconnected(error),
      retryDelay: 500,
      gcTime: 30_000,
      // A laptop that is offline still reaches `qorum local`.
      networkMode: "always",
    },
  },
});

function usePoll<Answer>(url: string, seconds: number | ((answer?: Answer) => number)) {
  const periodMs = (answer?: Answer) => 1000 * (typeof seconds === "number" ? seconds : seconds(answer));
  return useQuery({
    queryKey: [url],
    queryFn: () => get<Answer>(url),
    placeholderData: keepPreviousData,
    staleTime: ({ state }) => (state.error ? 0 : periodMs(state.data)),
    // What was refused from the start would be refused again.
    refetchInterval: ({ state }) => (state.error && !state.data ? false : periodMs(state.data)),
  });
}

export const useSession = () => usePoll<Session>(SESSION, 60);

export const useOverview = (seconds = 1) => usePoll<Overview>(apiUrl("/overview", {}), seconds);

export const useJobs = (params: JobParams) => usePoll<JobPage>(apiUrl("/jobs", params), 1);

export const useJob = (id: string) => usePoll<JobDetail>(apiUrl(jobPath(id), {}), 1);

export const useOutlook = (id: string) => usePoll<Outlook>(apiUrl(`${jobPath(id)}/outlook`, {}), 10);

export const useUsers = (params: ParamsOf<"/api/v1/users">) => usePoll<UserPage>(apiUrl("/users", params), 5);

/** A second longer for each thousand nodes, as the answer grows with them. */
export const useNodes = (params: ParamsOf<"/api/v1/nodes">) =>
  usePoll<NodePage>(apiUrl("/nodes", params), (page) => 2 + (page?.nodes.length ?? 0) / 1000);

export const useSeries = (params: ParamsOf<"/api/v1/series">) => usePoll<Series>(apiUrl("/series", params), 30);

export const usePlan = (params: ParamsOf<"/api/v1/plan">) => usePoll<Plan>(apiUrl("/plan", params), 3);
