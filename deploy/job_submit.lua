-- Keeps the jobs that Slurm cannot requeue off spot workers, by having them ask for the feature `on_demand`.
-- Put this file beside slurm.conf, and set JobSubmitPlugins=lua there.

local FEATURE = "on_demand"

function slurm_job_submit(job, partitions, uid)
    local interactive = job.script == nil or job.script == ""
    if not interactive and job.requeue ~= 0 then
        return slurm.SUCCESS
    end
    local asked, preferred = job.features or "", job.prefer or ""
    -- With a count, as in `ssd*2`, Slurm no longer requires the other features of every node.
    if (asked .. preferred):find("*", 1, true) then
        slurm.log_user("A job that cannot be requeued must stay off spot workers, so its constraint can have no count.")
        return slurm.ERROR
    end
    -- Slurm reads a constraint from left to right, so `a|b&on_demand` needs no parentheses, which cannot nest.
    job.features = asked == "" and FEATURE or asked .. "&" .. FEATURE
    -- Where `--prefer` can be met, it takes the place of the constraint.
    if preferred ~= "" then
        job.prefer = preferred .. "&" .. FEATURE
    end
    return slurm.SUCCESS
end

function slurm_job_modify(request, job, partitions, uid)
    return slurm.SUCCESS
end
