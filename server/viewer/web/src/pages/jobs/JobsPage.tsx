import { Link } from "wouter";
import { useJobs, useOverview, useSession } from "../../api/queries";
import { capital } from "../../format";
import { Chip, Choice, ExportCsv, Pager, SearchBox } from "../../ui/controls";
import { Page } from "../../ui/layout";
import { MarkLegend } from "../../ui/marks";
import { Empty, Loaded } from "../../ui/states";
import { useUrl, withQuery } from "../../url";
import { JobTable } from "./JobTable";
import { FINISHED_STATES, LIVE_STATES } from "./states";

const PAGE_SIZE = 100;
const NARROWING = ["q", "state", "user", "queue", "node", "mark", "array"] as const;

export function JobsPage() {
  const url = useUrl();
  const filters = url.pick(...NARROWING, "scope", "sort", "order");
  const page = useJobs({ ...filters, offset: url.get("offset"), limit: PAGE_SIZE });
  const scope = filters.scope ?? "live";
  const seesAll = useSession().data?.sees_all ?? true;
  return (
    <Page
      title="Jobs"
      note={`What each job requested, beside what it uses.${seesAll ? "" : " This cluster shows you only your own jobs."}`}
      actions={<ExportCsv path="/jobs" filters={filters} />}
    >
      <Filters scope={scope} />
      <div className="panel">
        <Loaded query={page}>
          {({ jobs, total }) =>
            total === 0 ? (
              <NoJobs scope={scope} />
            ) : (
              <>
                <JobTable label="Jobs" jobs={jobs} node={filters.node} hasFinished={scope !== "live"} isSortable />
                <div className="foot">
                  <MarkLegend />
                  <Pager total={total} size={PAGE_SIZE} />
                </div>
              </>
            )
          }
        </Loaded>
      </div>
    </Page>
  );
}

function Filters({ scope }: { scope: string }) {
  const queues = useOverview(60).data?.queues ?? [];
  const states = [...(scope === "finished" ? [] : LIVE_STATES), ...(scope === "live" ? [] : FINISHED_STATES)];
  const named = (words: string[]) => words.map((word) => [word, capital(word)] as const);
  return (
    <div className="controls" role="search">
      <SearchBox label="Search jobs" hint="Id, name, user, queue or account" />
      <Choice
        label="Scope"
        name="scope"
        initial="live"
        resets={{ state: "" }}
        options={[
          ["live", "Live jobs"],
          ["finished", "Finished jobs"],
          ["all", "Live and finished"],
        ]}
      />
      <Choice label="State" name="state" options={[["", "Any state"], ...named(states)]} />
      <Choice
        label="Queue"
        name="queue"
        options={[["", "Any queue"], ...queues.map(({ name }) => [name, name] as const)]}
      />
      <Choice label="Mark" name="mark" options={[["", "Marked or not"], ...named(["wasteful", "pressing"])]} />
      <Chip label="User" name="user" />
      <Chip label="Node" name="node" />
      <Chip label="Array" name="array" />
    </div>
  );
}

function NoJobs({ scope }: { scope: string }) {
  const narrowing = useUrl().pick(...NARROWING);
  const isNarrowed = Object.keys(narrowing).length > 0;
  return (
    <Empty title={isNarrowed ? "No jobs match" : scope === "all" ? "No jobs yet" : `No ${scope} jobs`}>
      {isNarrowed ? (
        <Link href={withQuery("/jobs", { scope })}>Clear the filters</Link>
      ) : (
        <>
          Submit one with <code>qsub</code>
        </>
      )}
      {scope === "live" && (
        <>
          , or <Link href={withQuery("/jobs", { ...narrowing, scope: "all" })}>include finished jobs</Link>
        </>
      )}
      .
    </Empty>
  );
}
