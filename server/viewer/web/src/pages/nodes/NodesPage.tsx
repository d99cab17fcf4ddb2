import { useNodes } from "../../api/queries";
import type { NodePage } from "../../api/schema";
import { FreeCharts } from "../../charts/FreeCharts";
import { count, number } from "../../format";
import { Choice, ExportCsv, Pager, SearchBox } from "../../ui/controls";
import { Page } from "../../ui/layout";
import { DAY, periods } from "../../ui/periods";
import { Empty, Loaded } from "../../ui/states";
import { useUrl } from "../../url";
import { NodeJobs } from "./NodeJobs";
import { NodeMap } from "./NodeMap";
import { NodeTable } from "./NodeTable";
import { MAX_SELECTED, useSelection, type Selection } from "./selection";

const MAP_SIZE = 100_000;
const TABLE_SIZE = 25;

export function NodesPage() {
  const url = useUrl();
  const selection = useSelection();
  const filters = url.pick("q", "sort", "order");
  const isTable = url.get("view") === "table";
  const page = useNodes({
    ...filters,
    ...(isTable ? { offset: url.get("offset"), limit: TABLE_SIZE } : { limit: MAP_SIZE }),
  });

  function nodesOf({ nodes, total }: NodePage) {
    if (isTable && total > 0) {
      return (
        <>
          {/* The map's nodes stand in until the table's arrive. */}
          <NodeTable nodes={nodes.slice(0, TABLE_SIZE)} selection={selection} />
          <Pager total={total} size={TABLE_SIZE} />
        </>
      );
    }
    if (nodes.length > 0) return <NodeMap nodes={nodes} selection={selection} />;
    return filters.q ? (
      <Empty title="No nodes match">Each word must be in a node’s name or comment.</Empty>
    ) : (
      <Empty title="No nodes yet">A node appears here once it has joined the cluster.</Empty>
    );
  }

  const matches = filters.q && !page.isPlaceholderData ? (page.data?.nodes ?? []) : [];
  return (
    <Page
      title="Nodes"
      note="Select nodes to see their jobs, and what was free on them."
      actions={<ExportCsv path="/nodes" filters={filters} />}
    >
      <div className="controls" role="search">
        <SearchBox label="Search nodes" hint="Name or comment" />
        <Choice
          label="View"
          name="view"
          options={[
            ["", "Map"],
            ["table", "Table"],
          ]}
        />
        <Choice label="Period" name="seconds" initial={String(DAY)} options={periods("Last")} />
        {matches.length > 0 && (
          <button onClick={() => selection.add(matches.map((node) => node.name))}>
            Select {count(Math.min(matches.length, MAX_SELECTED), "node")}
          </button>
        )}
        <SelectionStatus selection={selection} />
      </div>
      <div className="panel">
        <Loaded query={page}>{nodesOf}</Loaded>
      </div>
      <FreeCharts node={selection.joined} seconds={url.get("seconds")} />
      <NodeJobs node={selection.joined} />
    </Page>
  );
}

function SelectionStatus({ selection: { names, clear } }: { selection: Selection }) {
  return (
    <>
      {names.size > 0 && <button onClick={clear}>Clear selection</button>}
      <span className="muted" role="status">
        {names.size > 0 && `${number(names.size)} selected`}
        {names.size >= MAX_SELECTED && ", which is the limit"}
      </span>
    </>
  );
}
