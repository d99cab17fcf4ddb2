import { Link } from "wouter";
import { useOverview } from "../../api/queries";
import type { Head, Overview } from "../../api/schema";
import { FreeCharts } from "../../charts/FreeCharts";
import { bytes, count, duration, number } from "../../format";
import { Badge } from "../../ui/Badge";
import { Facts, Page, Panel } from "../../ui/layout";
import { Loaded } from "../../ui/states";
import { NodeLegend } from "../nodes/NodeLegend";
import { Queues } from "./Queues";
import { SupplyCard } from "./SupplyCard";

export function OverviewPage() {
  const overview = useOverview();
  return (
    <Page title="Overview" note="What is allocated, what is really used, and what is free.">
      <Loaded query={overview}>{(answer) => <Summary overview={answer} />}</Loaded>
      {overview.data && <FreeCharts />}
    </Page>
  );
}

function Summary({ overview }: { overview: Overview }) {
  const { waits, nodes } = overview;
  const nodeCount = Object.values(nodes).reduce((sum, some) => sum + some, 0);
  return (
    <>
      {!overview.is_scheduling && (
        <p className="notice" role="status">
          <strong>Scheduling is off.</strong> No job starts until a manager runs{" "}
          <code>qmgr -c "set server scheduling = true"</code>.
        </p>
      )}
      <div className="columns thirds">
        <SupplyCard title="CPUs" supply={overview.cpus} format={number} />
        <SupplyCard title="Memory" supply={overview.mem} format={bytes} />
        <SupplyCard title="GPUs" supply={overview.gpus} format={number} />
      </div>
      <Queues queues={overview.queues} />
      <div className="columns thirds">
        <Panel title="Waits" note="Since each job became free to run">
          <Facts
            className="figures"
            of={{
              Median: duration(waits.median),
              Longest: duration(waits.longest),
              "Running jobs waited": duration(waits.median_of_running),
            }}
          />
        </Panel>
        <Panel title="Nodes" note={count(nodeCount, "node")} actions={<Link href="/nodes">Open the map</Link>}>
          <NodeLegend counts={nodes} />
        </Panel>
        <Panel title="Heads">
          <ul className="rows">
            {overview.heads.map((head) => (
              <HeadRow key={head.name} head={head} />
            ))}
          </ul>
        </Panel>
      </div>
    </>
  );
}

function HeadRow({ head }: { head: Head }) {
  return (
    <li>
      <span>
        {head.name}{" "}
        <span className="muted">{head.is_leader ? "leader" : head.is_witness ? "witness" : "follower"}</span>
      </span>
      {head.is_answering ? (
        <Badge tone="good">Answering{head.lag > 0 && `, ${number(head.lag)} behind`}</Badge>
      ) : (
        <Badge tone="bad">Not answering</Badge>
      )}
    </li>
  );
}
