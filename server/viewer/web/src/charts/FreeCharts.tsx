import { memo } from "react";
import { useSeries } from "../api/queries";
import { few } from "../format";
import { Empty, Loaded } from "../ui/states";
import { TimeChart } from "./TimeChart";

/** Free CPUs and memory over time: of the nodes in `node`, or else of the cluster. */
export const FreeCharts = memo(function FreeCharts({ node, seconds }: { node?: string; seconds?: string }) {
  const series = useSeries({ node, seconds });
  const note = node ? `On ${few(node.split(","), 3)}` : "On all nodes";
  return (
    <Loaded query={series}>
      {({ times, free_cpus, free_mem }) =>
        times.length === 0 ? (
          <Empty title="No samples yet">Free CPUs and memory are sampled each minute.</Empty>
        ) : (
          <div className="columns">
            <TimeChart title="Free CPUs" name="Free CPUs" note={note} times={times} values={free_cpus} isStepped />
            <TimeChart
              title="Free memory"
              name="Free memory"
              note={note}
              times={times}
              values={free_mem}
              isStepped
              isBytes
            />
          </div>
        )
      }
    </Loaded>
  );
});
