//! The attributes of a resource that a site has created.

attributes! {
    10 TYPE "type" Choice(&["boolean", "long", "float", "size", "string", "string_array"]), Manager default "string", "`boolean`, `long`, `float`, `size`, `string` or `string_array`.";
    20 FLAG "flag" Flags, Manager, "`h`: part of a chunk. `nh` or `fh`: counted on nodes. `q`: counted for the whole job. `m` has no effect: every node is told of every resource.";
}
