"""Grader training configs."""

from models.fit.grader_config import CombineMethod, GraderConfig, build_cotton_ablation


def test_ablation_ensembles_reuse_its_single_network_rows():
    configs = build_cotton_ablation(GraderConfig())
    assert len(configs) == 3 * 3 + 4 + 1
    assert {member for config in configs.values() for member in config.member_configs} <= set(configs.values())


def test_checkpoint_key_keeps_its_released_format():
    config = GraderConfig(size_px=32, epochs=4, teacher="ensemble", combine=CombineMethod.MEAN)
    assert config.to_checkpoint_key() == (
        "Recipe(architecture='shufflenet-se', size_px=32, width=0.5, epochs=4, seed=0, pretrained=True, "
        "teacher='ensemble', device='', enhance=False, combine='mean')"
    )
